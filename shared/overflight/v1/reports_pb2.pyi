from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Report(_message.Message):
    __slots__ = ("text", "name", "source", "time", "latitude", "longitude", "photo")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    LATITUDE_FIELD_NUMBER: _ClassVar[int]
    LONGITUDE_FIELD_NUMBER: _ClassVar[int]
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    text: str
    name: str
    source: str
    time: str
    latitude: float
    longitude: float
    photo: bytes
    def __init__(self, text: _Optional[str] = ..., name: _Optional[str] = ..., source: _Optional[str] = ..., time: _Optional[str] = ..., latitude: _Optional[float] = ..., longitude: _Optional[float] = ..., photo: _Optional[bytes] = ...) -> None: ...
