"""What all of `bpy.ops.nerflab.*` share: a reason when disabled, and one message on failure."""

from __future__ import annotations

from typing import Any, ClassVar

from ..backend.core.errors import NerfLabError
from .needs import Need


class Button:
    needs: ClassVar[tuple[Need, ...]] = ()
    bl_options: ClassVar[set[str]] = {"UNDO"}
    report: Any
    poll_message_set: ClassVar[Any]

    @classmethod
    def reason_disabled(cls, scene: Any) -> str | None:
        return next(filter(None, (need(scene) for need in cls.needs)), None)

    @classmethod
    def poll(cls, context: Any) -> bool:
        if reason := cls.reason_disabled(context.scene):
            cls.poll_message_set(reason)
        return not reason

    def execute(self, context: Any) -> set[str]:
        try:
            self.act(context)
        except (NerfLabError, OSError) as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}

    def act(self, context: Any) -> None:
        raise NotImplementedError
