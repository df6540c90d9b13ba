from overflight.v1 import labels_pb2 as _labels_pb2
from overflight.v1 import versions_pb2 as _versions_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListTasksRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListTasksResponse(_message.Message):
    __slots__ = ("tasks",)
    TASKS_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedCompositeFieldContainer[_labels_pb2.Task]
    def __init__(self, tasks: _Optional[_Iterable[_Union[_labels_pb2.Task, _Mapping]]] = ...) -> None: ...

class ListVersionsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListVersionsResponse(_message.Message):
    __slots__ = ("decisions", "live", "pinned", "held", "wanted")
    DECISIONS_FIELD_NUMBER: _ClassVar[int]
    LIVE_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    WANTED_FIELD_NUMBER: _ClassVar[int]
    decisions: _containers.RepeatedCompositeFieldContainer[_versions_pb2.Decision]
    live: int
    pinned: bool
    held: _containers.RepeatedScalarFieldContainer[int]
    wanted: _versions_pb2.Recipe
    def __init__(self, decisions: _Optional[_Iterable[_Union[_versions_pb2.Decision, _Mapping]]] = ..., live: _Optional[int] = ..., pinned: _Optional[bool] = ..., held: _Optional[_Iterable[int]] = ..., wanted: _Optional[_Union[_versions_pb2.Recipe, _Mapping]] = ...) -> None: ...

class AwaitBatchRequest(_message.Message):
    __slots__ = ("batch_id",)
    BATCH_ID_FIELD_NUMBER: _ClassVar[int]
    batch_id: str
    def __init__(self, batch_id: _Optional[str] = ...) -> None: ...

class AwaitBatchResponse(_message.Message):
    __slots__ = ("verdicts", "waiting", "waiting_for", "pinned")
    VERDICTS_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    verdicts: _containers.RepeatedCompositeFieldContainer[_versions_pb2.Decision]
    waiting: int
    waiting_for: _containers.RepeatedScalarFieldContainer[str]
    pinned: bool
    def __init__(self, verdicts: _Optional[_Iterable[_Union[_versions_pb2.Decision, _Mapping]]] = ..., waiting: _Optional[int] = ..., waiting_for: _Optional[_Iterable[str]] = ..., pinned: _Optional[bool] = ...) -> None: ...

class SteerRequest(_message.Message):
    __slots__ = ("rollback", "promote", "pin", "unpin", "switch", "author", "reason")
    ROLLBACK_FIELD_NUMBER: _ClassVar[int]
    PROMOTE_FIELD_NUMBER: _ClassVar[int]
    PIN_FIELD_NUMBER: _ClassVar[int]
    UNPIN_FIELD_NUMBER: _ClassVar[int]
    SWITCH_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    rollback: int
    promote: int
    pin: int
    unpin: bool
    switch: _versions_pb2.Recipe
    author: str
    reason: str
    def __init__(self, rollback: _Optional[int] = ..., promote: _Optional[int] = ..., pin: _Optional[int] = ..., unpin: _Optional[bool] = ..., switch: _Optional[_Union[_versions_pb2.Recipe, _Mapping]] = ..., author: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class SteerResponse(_message.Message):
    __slots__ = ("decision",)
    DECISION_FIELD_NUMBER: _ClassVar[int]
    decision: _versions_pb2.Decision
    def __init__(self, decision: _Optional[_Union[_versions_pb2.Decision, _Mapping]] = ...) -> None: ...
