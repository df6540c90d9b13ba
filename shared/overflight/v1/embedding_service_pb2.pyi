from overflight.v1 import images_pb2 as _images_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class EmbedImageRequest(_message.Message):
    __slots__ = ("image", "profile", "background", "item")
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_FIELD_NUMBER: _ClassVar[int]
    ITEM_FIELD_NUMBER: _ClassVar[int]
    image: bytes
    profile: str
    background: bool
    item: _images_pb2.Image
    def __init__(self, image: _Optional[bytes] = ..., profile: _Optional[str] = ..., background: _Optional[bool] = ..., item: _Optional[_Union[_images_pb2.Image, _Mapping]] = ...) -> None: ...

class EmbedImageResponse(_message.Message):
    __slots__ = ("encoder", "vector")
    ENCODER_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    encoder: str
    vector: bytes
    def __init__(self, encoder: _Optional[str] = ..., vector: _Optional[bytes] = ...) -> None: ...

class Picture(_message.Message):
    __slots__ = ("photo", "preview")
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    PREVIEW_FIELD_NUMBER: _ClassVar[int]
    photo: bytes
    preview: bytes
    def __init__(self, photo: _Optional[bytes] = ..., preview: _Optional[bytes] = ...) -> None: ...

class EmbedDetailRequest(_message.Message):
    __slots__ = ("picture",)
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    picture: Picture
    def __init__(self, picture: _Optional[_Union[Picture, _Mapping]] = ...) -> None: ...

class EmbedDetailResponse(_message.Message):
    __slots__ = ("encoder", "vector")
    ENCODER_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    encoder: str
    vector: bytes
    def __init__(self, encoder: _Optional[str] = ..., vector: _Optional[bytes] = ...) -> None: ...

class EmbedPatchesRequest(_message.Message):
    __slots__ = ("picture", "profile", "detail")
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    picture: Picture
    profile: str
    detail: bool
    def __init__(self, picture: _Optional[_Union[Picture, _Mapping]] = ..., profile: _Optional[str] = ..., detail: _Optional[bool] = ...) -> None: ...

class EmbedPatchesResponse(_message.Message):
    __slots__ = ("rows", "columns", "vectors")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    VECTORS_FIELD_NUMBER: _ClassVar[int]
    rows: int
    columns: int
    vectors: bytes
    def __init__(self, rows: _Optional[int] = ..., columns: _Optional[int] = ..., vectors: _Optional[bytes] = ...) -> None: ...

class EmbedTextRequest(_message.Message):
    __slots__ = ("texts", "profile")
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    texts: _containers.RepeatedScalarFieldContainer[str]
    profile: str
    def __init__(self, texts: _Optional[_Iterable[str]] = ..., profile: _Optional[str] = ...) -> None: ...

class EmbedTextResponse(_message.Message):
    __slots__ = ("encoder", "vectors")
    ENCODER_FIELD_NUMBER: _ClassVar[int]
    VECTORS_FIELD_NUMBER: _ClassVar[int]
    encoder: str
    vectors: bytes
    def __init__(self, encoder: _Optional[str] = ..., vectors: _Optional[bytes] = ...) -> None: ...
