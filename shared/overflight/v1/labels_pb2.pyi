from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Question(_message.Message):
    __slots__ = ("text", "spellings")
    class SpellingsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEXT_FIELD_NUMBER: _ClassVar[int]
    SPELLINGS_FIELD_NUMBER: _ClassVar[int]
    text: str
    spellings: _containers.ScalarMap[str, str]
    def __init__(self, text: _Optional[str] = ..., spellings: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Prompts(_message.Message):
    __slots__ = ("answer", "texts")
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    answer: str
    texts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, answer: _Optional[str] = ..., texts: _Optional[_Iterable[str]] = ...) -> None: ...

class Precondition(_message.Message):
    __slots__ = ("task", "answer")
    TASK_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    task: str
    answer: str
    def __init__(self, task: _Optional[str] = ..., answer: _Optional[str] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("name", "kind", "answers", "costly_answer", "questions", "prompts", "aliases", "requires", "parts", "also_costly", "things", "predicates", "quiet")
    class AliasesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    COSTLY_ANSWER_FIELD_NUMBER: _ClassVar[int]
    QUESTIONS_FIELD_NUMBER: _ClassVar[int]
    PROMPTS_FIELD_NUMBER: _ClassVar[int]
    ALIASES_FIELD_NUMBER: _ClassVar[int]
    REQUIRES_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    ALSO_COSTLY_FIELD_NUMBER: _ClassVar[int]
    THINGS_FIELD_NUMBER: _ClassVar[int]
    PREDICATES_FIELD_NUMBER: _ClassVar[int]
    QUIET_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    answers: _containers.RepeatedScalarFieldContainer[str]
    costly_answer: str
    questions: _containers.RepeatedCompositeFieldContainer[Question]
    prompts: _containers.RepeatedCompositeFieldContainer[Prompts]
    aliases: _containers.ScalarMap[str, str]
    requires: Precondition
    parts: _containers.RepeatedScalarFieldContainer[str]
    also_costly: _containers.RepeatedScalarFieldContainer[str]
    things: _containers.RepeatedScalarFieldContainer[str]
    predicates: _containers.RepeatedScalarFieldContainer[str]
    quiet: bool
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., answers: _Optional[_Iterable[str]] = ..., costly_answer: _Optional[str] = ..., questions: _Optional[_Iterable[_Union[Question, _Mapping]]] = ..., prompts: _Optional[_Iterable[_Union[Prompts, _Mapping]]] = ..., aliases: _Optional[_Mapping[str, str]] = ..., requires: _Optional[_Union[Precondition, _Mapping]] = ..., parts: _Optional[_Iterable[str]] = ..., also_costly: _Optional[_Iterable[str]] = ..., things: _Optional[_Iterable[str]] = ..., predicates: _Optional[_Iterable[str]] = ..., quiet: _Optional[bool] = ...) -> None: ...

class Label(_message.Message):
    __slots__ = ("image", "question", "answer", "withdrawn", "reference")
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    WITHDRAWN_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    image: str
    question: str
    answer: str
    withdrawn: bool
    reference: str
    def __init__(self, image: _Optional[str] = ..., question: _Optional[str] = ..., answer: _Optional[str] = ..., withdrawn: _Optional[bool] = ..., reference: _Optional[str] = ...) -> None: ...

class Alias(_message.Message):
    __slots__ = ("image_id", "name", "source")
    IMAGE_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    image_id: str
    name: str
    source: str
    def __init__(self, image_id: _Optional[str] = ..., name: _Optional[str] = ..., source: _Optional[str] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("id", "size", "title", "corrections")
    ID_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    CORRECTIONS_FIELD_NUMBER: _ClassVar[int]
    id: str
    size: int
    title: str
    corrections: bool
    def __init__(self, id: _Optional[str] = ..., size: _Optional[int] = ..., title: _Optional[str] = ..., corrections: _Optional[bool] = ...) -> None: ...

class LabelEvent(_message.Message):
    __slots__ = ("task", "label", "alias", "batch", "author")
    TASK_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    ALIAS_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    task: Task
    label: Label
    alias: Alias
    batch: Batch
    author: str
    def __init__(self, task: _Optional[_Union[Task, _Mapping]] = ..., label: _Optional[_Union[Label, _Mapping]] = ..., alias: _Optional[_Union[Alias, _Mapping]] = ..., batch: _Optional[_Union[Batch, _Mapping]] = ..., author: _Optional[str] = ...) -> None: ...
