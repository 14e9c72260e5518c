"""`local/` as a litellm provider."""

from typing import Any

from litellm.exceptions import ContextWindowExceededError
from litellm.llms.custom_llm import CustomLLM
from litellm.types.utils import ModelResponse

from cfxkit.llm.records import Prompt
from cfxkit.llm.settings import LOCAL
from cfxkit.pretrained import Pretrained


class LocalProvider(CustomLLM):
    """Calls that are under way at the same time share a batch."""

    def completion(self, model: str, messages: Any, optional_params: Any, **_: Any) -> ModelResponse:  # type: ignore[override]
        from cfxkit.llm.local.model import TooLongError, load

        prompt = Prompt(messages[0]["content"], optional_params["max_tokens"], optional_params.get("words"))
        try:
            written = load(Pretrained.locate(model), optional_params.get("device", "cpu")).write(
                prompt, optional_params.get("cancelled", bool)
            )
        except TooLongError as error:
            raise ContextWindowExceededError(str(error), model, LOCAL) from None
        choice = {
            "message": {"content": written.text},
            "finish_reason": "stop" if written.complete else "length",
        }
        usage = {"prompt_tokens": written.prompt_tokens, "completion_tokens": written.answer_tokens}
        return ModelResponse(model=model, choices=[choice], usage=usage)
