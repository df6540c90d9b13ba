from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Answer(_message.Message):
    __slots__ = ("task", "answer", "confidence", "status", "low", "high", "untaught")
    TASK_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    UNTAUGHT_FIELD_NUMBER: _ClassVar[int]
    task: str
    answer: str
    confidence: float
    status: str
    low: int
    high: int
    untaught: bool
    def __init__(self, task: _Optional[str] = ..., answer: _Optional[str] = ..., confidence: _Optional[float] = ..., status: _Optional[str] = ..., low: _Optional[int] = ..., high: _Optional[int] = ..., untaught: _Optional[bool] = ...) -> None: ...

class ImageAnswers(_message.Message):
    __slots__ = ("image_id", "model_version", "answers")
    IMAGE_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    image_id: str
    model_version: int
    answers: _containers.RepeatedCompositeFieldContainer[Answer]
    def __init__(self, image_id: _Optional[str] = ..., model_version: _Optional[int] = ..., answers: _Optional[_Iterable[_Union[Answer, _Mapping]]] = ...) -> None: ...
