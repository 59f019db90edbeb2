"""Asks a model behind an OpenAI-compatible endpoint for JSON, with a cache, retries and counts."""

import hashlib
import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from platformdirs import user_cache_path

from hwnas.support.errors import HwnasError, missing_extra, require
from hwnas.support.files import read_versioned, write_versioned
from hwnas.support.wording import counted

FORMAT_VERSION = 1
Answer = TypeVar("Answer")
_ADVICE = {
    400: "If it takes no JSON schema, temperature or seed, set that key to None in options, as in "
    "options={'response_format': None}.",
    401: "Check api_key.",
    403: "Check api_key.",
    404: "Check the model's name, and base_url, which usually ends in /v1.",
    429: "Lower concurrency, raise retries, or check the account's quota.",
}


@dataclass
class Usage:
    """What an `Endpoint` has spent since it was made. Tokens are as the server reports them."""

    requests: int = 0  # every attempt, with those that failed
    prompt_tokens: int = 0
    completion_tokens: int = 0
    unparsable: int = 0  # replies that could not be used
    cached: int = 0  # answers that needed no request
    cached_tokens: int = 0  # what those had cost when they were new


class Endpoint:
    """A chat model on any server that speaks OpenAI's protocol. It needs the extra `llm`.

    Args:
        model: The server's name for it. The cache and a margin know the model by this alone.
        base_url: Such as http://127.0.0.1:8080/v1.
        api_key: If the server needs one. OPENAI_API_KEY is not read: it may be another server's.
        temperature: The paper's is 0.2.
        options: More keys for each request's body, such as `max_tokens`. None removes a key:
            `{"response_format": None}` suits a server without JSON schemas.
        cache: A folder for the answers, True for one in the user's cache, or False. It has no size
            limit. Delete it when another model takes the same name.
        retries: Further tries after a lost connection, a rate limit, a server's error or an
            unusable reply.
        timeout: Seconds to wait for a reply.
        concurrency: The most requests that a frontier has in flight.

    Attributes:
        usage: Counts `requests` with their retries, `prompt_tokens`, `completion_tokens` and
            `unparsable` replies. `cached` and `cached_tokens` say what the cache saved.
    """

    def __init__(
        self,
        model: str,
        base_url: str,
        *,
        api_key: str | None = None,
        temperature: float = 0.2,
        options: Mapping[str, Any] | None = None,
        cache: str | Path | bool = True,
        retries: int = 3,
        timeout: float = 120.0,
        concurrency: int = 4,
    ) -> None:
        require(isinstance(model, str) and model.strip(), "An endpoint needs the name of a model.")
        require(
            _is_web_address(base_url),
            f"base_url must be an address such as http://127.0.0.1:8080/v1, not {base_url!r}.",
        )
        require(
            not api_key or (api_key.isascii() and api_key.isprintable() and " " not in api_key),
            "api_key must be one word of ASCII, with no space or line break.",
        )
        require(0 <= temperature <= 2, f"temperature must lie from 0 to 2, not {temperature}.")
        require(retries >= 0, f"retries must be 0 or more, not {retries}.")
        require(timeout > 0 and concurrency > 0, "timeout and concurrency must be above 0.")
        self._settings = {"temperature": float(temperature), **(options or {})}
        require(
            self._settings.keys().isdisjoint({"model", "messages", "stream"}),
            "options cannot set model, messages or stream.",
        )
        try:
            self.name = f"{model} {json.dumps(self._settings, sort_keys=True, allow_nan=False)}"
        except (TypeError, ValueError) as error:
            raise HwnasError(f"options must hold only what JSON can: {error}.") from error
        try:
            import openai
        except ImportError as error:
            raise missing_extra("The language-model scorer", "llm") from error
        self.model, self.base_url = model, base_url.rstrip("/")
        self.retries, self.concurrency = retries, concurrency
        self.usage, self._lock = Usage(), threading.Lock()
        if cache is True:
            cache = user_cache_path("hwnas") / "language_model"
        self._folder = Path(cache).expanduser().absolute() if cache else None
        self._store()  # refuses an unusable cache before anything is spent
        hooks = {"request": [lambda _: self._count(requests=1)]}  # sees the client's retries too
        self._client = openai.OpenAI(
            base_url=base_url,
            api_key=api_key or "none",
            max_retries=retries,
            timeout=timeout,
            http_client=openai.DefaultHttpxClient(event_hooks=hooks),
        )

    def close(self) -> None:
        self._client.close()

    def ask(
        self, prompt: str, schema: Mapping[str, Any], seed: int, parse: Callable[[str], Answer]
    ) -> Answer:
        """The first reply that `parse` accepts. Its ValueError tells the model what to correct."""
        form = {"name": "answer", "strict": True, "schema": schema}
        keys = {"seed": seed, "response_format": {"type": "json_schema", "json_schema": form}}
        keys = {key: value for key, value in (keys | self._settings).items() if value is not None}
        # The seed is named again, so that observations stay apart where options removed it.
        identity = json.dumps([self.base_url, self.model, prompt, keys, seed], sort_keys=True)
        name = f"{hashlib.sha256(identity.encode()).hexdigest()}.json"
        if self._folder:
            with suppress(OSError, ValueError, TypeError):  # absent or damaged, so ask again
                stored = read_versioned(
                    self._folder / name, FORMAT_VERSION, "hwnas", "reply", "tokens"
                )
                answer = parse(str(stored["reply"]))
                self._count(cached=1, cached_tokens=int(stored["tokens"]))
                return answer
        messages, spent = [{"role": "user", "content": prompt}], 0
        for _ in range(self.retries + 1):
            reply, tokens = self._complete(messages, keys)
            spent += tokens
            try:
                answer = parse(reply)
            except ValueError as error:
                fault = str(error)
                self._count(unparsable=1)
                messages += [
                    {"role": "assistant", "content": reply or "(nothing)"},
                    {"role": "user", "content": f"{fault} Answer again, with the JSON alone."},
                ]
            else:
                self._store(name, {"reply": reply, "tokens": spent})
                return answer
        raise HwnasError(
            f"{self.model} gave no usable reply in {counted(self.retries + 1, 'try', 'tries')}. "
            f"{fault} The last was {reply[:200]!r}. Use a stronger model, a server that enforces a "
            "JSON schema, or more max_tokens if the reply is cut short."
        )

    def _complete(self, messages: list[Any], keys: Mapping[str, Any]) -> tuple[str, int]:
        """The reply's text, and the tokens that it cost."""
        import openai

        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self.model, messages=messages, extra_body=keys
            )
        except openai.APITimeoutError as error:
            raise HwnasError(
                f"{self.base_url} did not answer in time. Raise timeout, or lower concurrency."
            ) from error
        except openai.APIConnectionError as error:
            raise HwnasError(
                f"{self.base_url} cannot be reached ({error.__cause__}). Is the server running?"
            ) from error
        except openai.APIStatusError as error:
            advice = _ADVICE.get(400 if error.status_code == 422 else error.status_code, "")
            said = " ".join(error.response.text.split())[:300]
            raise HwnasError(
                f"{self.base_url} answered {error.status_code} for {self.model}: {said} {advice}"
            ) from error
        try:  # the client does not validate what a server sends
            body = json.loads(response.text)
            reply, usage = body["choices"][0]["message"].get("content"), body.get("usage") or {}
            tokens = {k: int(usage.get(k) or 0) for k in ("prompt_tokens", "completion_tokens")}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise HwnasError(
                f"{self.base_url} sent no chat completion, but {response.text[:200]!r}. "
                "Check base_url, which usually ends in /v1."
            ) from error
        self._count(**tokens)
        return str(reply or ""), sum(tokens.values())

    def _store(self, name: str = "", entry: Mapping[str, Any] | None = None) -> None:
        """Makes the cache's folder, which may be cleared at any time, and writes any entry."""
        if not self._folder:
            return
        try:
            with self._lock:  # a draft's name is unique to the process, and not to the thread
                self._folder.mkdir(parents=True, exist_ok=True)
                if entry:
                    write_versioned(self._folder / name, FORMAT_VERSION, entry)
        except OSError as error:
            raise HwnasError(f"The cache cannot be kept in {self._folder}: {error}.") from error

    def _count(self, **amounts: int) -> None:
        with self._lock:
            for name, amount in amounts.items():
                setattr(self.usage, name, getattr(self.usage, name) + amount)


def _is_web_address(text: object) -> bool:
    with suppress(ValueError):  # such as a port that is no number
        parts = urlsplit(text if isinstance(text, str) else "")
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False
