"""The real SDKs against a loopback server."""

import json
import sqlite3
import time
from functools import partial
from io import BytesIO

import numpy as np
import pytest
from conftest import HOPPER, grey, run
from PIL import Image
from provider import HANG_UP, Response, completion, error, jpegs, message

import howold
from howold import ModelError, StoppedError
from howold.models.backends import endpoint
from howold.models.backends.endpoint import Endpoint, Provider
from howold.models.settings import Settings
from howold.parallel import map_in_order

KEY = "sk-secret-0123456789"
BOTH = pytest.mark.parametrize("backend", ["openai", "anthropic"])


@pytest.fixture
def load(provider):
    return lambda backend="openai", name="m", **settings: howold.load_model(
        f"{backend}:{name}", base_url=provider.url, **settings
    )


@pytest.fixture
def at_home(provider, monkeypatch):
    """Makes the loopback server pass for OpenAI itself."""
    monkeypatch.setitem(endpoint.PROVIDERS, provider.url, Provider("openai", "OPENAI_API_KEY"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@BOTH
def test_a_hosted_model_serves_the_library(backend, provider, load):
    provider.says = lambda body: "About 71."
    (face,) = howold.estimate(HOPPER, load(backend))
    assert (face.age, face.interval, face.apparent_age, face.probability_over(18)) == (71, None, None, None)
    assert face.decide(18) == "undetermined" and "age=71.0" in repr(face)
    assert Image.open(BytesIO(jpegs(provider.calls[0])[0])).size == (448, 448)


def test_a_refusal_is_a_row_and_never_a_number(provider, tmp_path):
    provider.says = lambda body: "=I can't tell whether they are over 18."
    options = ["-m", "openai:m", "--base-url", provider.url, "--over", "18", "--draw", tmp_path]
    done = run("estimate", HOPPER, *options, "--format", "json")
    (row,) = json.loads(done.stdout)
    assert (done.returncode, row["status"], row["age"], row["decision_18"]) == (1, "refused", None, "undetermined")


REPLIES = [
    ("openai", completion("3", "length"), "truncated"),
    ("openai", completion("", "length"), "truncated"),
    ("openai", completion("30", "content_filter"), "blocked"),
    ("openai", {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, "blocked"),
    ("openai", {"choices": [{"message": {"content": None, "refusal": "Not for those under 18"}}]}, "refused"),
    ("openai", {"choices": None, "usage": None}, "unreadable"),
    ("openai", {"choices": [{"message": None}]}, "unreadable"),
    ("openai", {"choices": ["30"]}, "unreadable"),
    ("openai", error(403, "Your input was flagged", metadata={"reasons": ["x"]}), "blocked"),
    ("openai", error(400, "no", code="content_policy_violation"), "blocked"),
    ("anthropic", message("30", "refusal"), "blocked"),
    ("anthropic", message("3", "max_tokens"), "truncated"),
    ("anthropic", message("3", "model_context_window_exceeded"), "truncated"),
    ("anthropic", message("") | {"content": []}, "unreadable"),
    (
        "anthropic",
        message("") | {"content": [{"type": "thinking", "thinking": "9"}, {"type": "text", "text": "30"}]},
        "ok",
    ),
]


@pytest.mark.parametrize(("backend", "reply", "status"), REPLIES)
def test_the_providers_status_comes_first_and_is_stored(backend, reply, status, provider, load):
    provider.script.append(reply)
    model = load(backend)
    answers = [model.answer(grey(20)) for _ in range(2)]
    assert [(a.status, a.real.age) for a in answers] == [(status, 30 if status == "ok" else None)] * 2
    assert len(provider.calls) == 1


PASSING = [
    *(error(status) for status in (408, 409, 429, 500, 503, 529)),
    error(402, headers={"Retry-After": "0"}),
    Response({"error": {"code": 502, "message": "upstream"}}),
    Response(b"{cut", headers={"content-type": "application/json"}),
    Response({}, delay=1.5),
    HANG_UP,
]


@BOTH
def test_passing_faults_are_retried(backend, provider, load):
    provider.script.extend(PASSING)
    assert load(backend, retries=len(PASSING), timeout=1).answer(grey(20)).real.age == 20
    assert len(provider.calls) == len(PASSING) + 1


@BOTH
def test_there_is_one_retry_loop_and_a_failure_is_asked_again(backend, provider, load):
    provider.script.extend([error(500, "down")] * 3)
    model = load(backend, retries=2)
    assert (model.answer(grey(20)).message, len(provider.calls)) == ("HTTP 500: down", 3)
    assert model.answer(grey(20)).real.age == 20


STOPS = [
    *(("openai", error(status, "the cause")) for status in (401, 402, 403, 404)),
    ("openai", error(400, "the cause: 'image_url' is fine, 'seed' is not", code="unsupported_parameter")),
    ("openai", error(403, "the cause is that your account was flagged by moderation")),
    ("openai", error(429, "the cause", type="insufficient_quota")),
    ("openai", error(429, "the cause", code="credit_balance_exhausted")),
    ("openai", error(429, "the cause", code="project_spend_limit_exceeded")),
    ("openai", error(429, "the cause", code="organization_usage_limit_exceeded")),
    ("openai", Response([{"error": {"code": 400, "message": "the cause"}}], 400)),
    ("openai", Response({"error": {"code": 401, "message": "the cause"}})),
    ("openai", error(500, "image input is not supported; the cause may be a lack of mmproj")),
    ("anthropic", error(401, "the cause")),
    ("anthropic", error(429, "the cause", details={"error_code": "enforced_spend_limit_reached"})),
    ("anthropic", error(400, "the cause is that your credit balance is too low")),
    ("anthropic", error(429, "the cause", {"Retry-After": "200000"})),
]


@pytest.mark.parametrize(("backend", "fault"), STOPS)
def test_a_lasting_fault_stops_at_once_with_its_cause(backend, fault, provider, load):
    provider.script.append(fault)
    with pytest.raises(StoppedError, match="the cause"):
        list(map_in_order(load(backend).answer, map(grey, range(20)), workers=1))
    assert len(provider.calls) == 1


def test_a_bad_picture_fails_alone_but_a_streak_stops(provider, load):
    provider.script.extend([error(413), error(400, "Could not process image")] * 5)
    model = load()
    assert {model.answer(grey(age)).status for age in range(9)} == {"failed"}
    with pytest.raises(StoppedError, match="10 calls in a row"):
        model.answer(grey(9))


def test_a_server_that_is_not_there_is_named(provider, load):
    model = load()
    provider.__exit__()
    with pytest.raises(StoppedError, match=f"no reply from {provider.url}"):
        model.answer(grey(20))


def test_a_stop_ends_the_waits_of_other_calls(provider, load):
    provider.script.extend([error(429, headers={"Retry-After": "500"}), Response({}, 401, delay=0.2)])
    provider.delay, model = 0.2, load()
    with pytest.raises(StoppedError):  # it would otherwise outlast the suite
        list(map_in_order(model.answer, [grey(1), grey(2)], workers=2, interrupt=model.interrupt))


def test_the_rate_and_retry_after_are_obeyed(provider, load):
    provider.script.append(error(429, headers={"Retry-After": "0.3"}))
    start, model = time.monotonic(), load(rate=1200, concurrency=3)
    list(map_in_order(model.answer, map(grey, range(8)), workers=8))
    assert provider.times[-1] - start >= 8 * 0.05 and provider.most_active <= 3


def test_a_compatible_server_gets_only_what_it_understands(provider, load):
    load(name="any/name:7b@x", max_tokens=9).answer(grey(20))
    (body,) = provider.calls
    assert {key: body[key] for key in body.keys() - {"messages"}} == {
        "model": "any/name:7b@x",
        "max_tokens": 9,
        "temperature": 0,
    }
    assert list(body["messages"][0]["content"][0]["image_url"]) == ["url"]


def test_openai_is_told_not_to_store_and_may_refuse_a_temperature(provider, load, at_home):
    provider.script.append(error(400, "'temperature' does not support 0", code="unsupported_value"))
    assert load().answer(grey(20)).real.age == 20
    first, second = provider.calls
    assert (first["store"], first["max_completion_tokens"], first["temperature"]) == (False, 2048, 0)
    assert "temperature" not in second and second["messages"][0]["content"][0]["image_url"]["detail"] == "high"
    assert provider.headers[0]["authorization"] == f"Bearer {KEY}"


def test_openrouter_keeps_to_one_provider_that_keeps_nothing(provider, load, monkeypatch):
    monkeypatch.setitem(endpoint.PROVIDERS, provider.url, Provider("openrouter", "PATH"))
    monkeypatch.setenv("PATH", KEY)
    load(name="a/b#Groq").answer(grey(20))
    routing = {"order": ["Groq"], "allow_fallbacks": False, "require_parameters": True, "data_collection": "deny"}
    assert (provider.calls[0]["model"], provider.calls[0]["provider"]) == ("a/b", routing)


@BOTH
def test_a_providers_secrets_never_reach_another_server(backend, provider, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{backend.upper()}_{name}", KEY)
    monkeypatch.setenv(f"{backend.upper()}_CUSTOM_HEADERS", f"X-Mine: {KEY}\nAuthorization: Bearer {KEY}")
    monkeypatch.setenv(f"{backend.upper()}_BASE_URL", provider.url)
    assert howold.load_model(f"{backend}:m").answer(grey(20)).real.age == 20
    assert KEY not in str(provider.headers)


def test_a_key_is_chosen_by_the_host(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "g")
    monkeypatch.setenv("MINE", "m")

    def key(url):
        return Endpoint.of(f"m@{url}", Settings(base_url="http://localhost", api_key_env="MINE"), "", "").key

    assert key("https://generativelanguage.googleapis.com/v1beta/openai/") == "g"
    assert (
        key("http://generativelanguage.googleapis.com") == key("https://generativelanguage.googleapis.com.test") == ""
    )


@BOTH
def test_a_key_is_not_redirected_quoted_or_stored(backend, provider, load, monkeypatch, tmp_path):
    monkeypatch.setenv("MINE", KEY)
    model = load(backend, api_key_env="MINE", store=tmp_path / "replies")
    provider.says = lambda body: f"30 {KEY}"
    provider.script.extend(
        [error(401, f"{KEY} is wrong"), Response({}, 307, {"Location": f"{provider.url}/v1/messages"})]
    )
    for cause in (r"\[key\] is wrong", "307"):
        with pytest.raises(StoppedError, match=cause):
            model.answer(grey(20))
    assert model.answer(grey(20)).real.age == 30 and KEY in str(provider.headers[-1])
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("openai:gpt-4o", {}, "set the environment variable OPENAI_API_KEY"),
        ("openai:m", {"base_url": "localhost:80"}, "not a server's address"),
        ("openai:m", {"base_url": "http://me:pw@localhost"}, "cannot hold a password"),
        ("openai:m", {"base_url": "http://localhost", "api_key_env": KEY}, "not the key itself"),
        ("openai:m", {"base_url": "http://localhost", "max_cost": 1}, "price of openai:m is unknown"),
        ("openai:m", {"base_url": "http://localhost", "prompt": "papr"}, "unknown prompt"),
        ("openai:m", {"concurrency": 0}, "concurrency must be above 0"),
        ("opnai:m", {}, "openai:NAME, anthropic:NAME"),
    ],
)
def test_wrong_settings_are_refused_before_any_call(name, settings, cause):
    with pytest.raises(ModelError, match=cause) as refusal:
        howold.load_model(name, **settings)
    assert KEY not in str(refusal.value)


def test_only_the_same_request_hits_the_store(provider, tmp_path):
    def calls(name="openai:m", picture=20, **settings):
        before = len(provider.calls)
        model = howold.load_model(name, store=tmp_path / "replies", **{"base_url": provider.url} | settings)
        model.answer(grey(picture))
        model.caller.budget.store.close()
        return len(provider.calls) - before

    changes = [
        {},
        {"name": "openai:n"},
        {"name": "anthropic:m"},
        {"picture": 21},
        {"base_url": f"{provider.url}/v1"},
        *({"prompt": "plain"}, {"max_tokens": 5}, {"detail": "low"}, {"reasoning_effort": "low"}),
        *({"temperature": 1}, {"logprobs": True}),
    ]
    assert [calls(**change) for change in changes * 2] == [1] * len(changes) + [0] * len(changes)
    assert calls(concurrency=2, timeout=9, price=(1, 1)) == 0


def test_the_same_picture_is_asked_once_even_at_once(provider, load):
    provider.delay = 0.05
    assert {a.real.age for a in map_in_order(load().answer, [grey(20)] * 6, workers=6)} == {20}
    assert len(provider.calls) == 1


@pytest.mark.parametrize("usage", [{"prompt_tokens": 9000, "completion_tokens": 10}, None])
def test_the_cap_holds_for_calls_at_once_and_after_a_restart(usage, provider, load, tmp_path):
    provider.script.extend([completion("30") | {"usage": usage}] * 99)
    provider.delay = 0.02
    for _ in range(2):
        model = load(price=(100, 100), max_tokens=10, max_cost=3 if usage else 0.1, store=tmp_path / "replies")
        with pytest.raises(StoppedError, match="spending cap"):
            list(map_in_order(model.answer, map(grey, range(50)), workers=8))
        model.caller.budget.store.close()
    assert len(provider.calls) == 3


def test_calls_that_got_no_reply_count_against_the_cap_after_a_restart(provider, load, tmp_path):
    provider.script.extend([HANG_UP] * 9)
    for _ in range(2):
        model = load(price=(0, 1e5), max_tokens=10, max_cost=2.5, store=tmp_path / "replies")
        with pytest.raises(StoppedError, match="spending cap"):
            model.answer(grey(20))
        model.caller.budget.store.close()
    assert len(provider.calls) == 2


def test_a_generation_that_failed_part_way_is_asked_again(provider, load):
    provider.script.append(completion("3", "error", error={"code": 502, "message": "upstream"}))
    assert load().answer(grey(30)).real.age == 30


def test_a_store_is_never_shared_or_mistaken(load, tmp_path):
    first = load(store=tmp_path / "replies")
    with pytest.raises(ModelError, match="another run has it open"):
        load(store=tmp_path / "replies")
    first.caller.budget.store.close()
    for name, change, cause in [
        ("replies", "PRAGMA user_version = 3", "upgrade"),
        ("own", "CREATE TABLE t (a)", "not a howold"),
    ]:
        (database := sqlite3.connect(tmp_path / name)).execute(change)
        database.close()
        with pytest.raises(ModelError, match=cause):
            load(store=tmp_path / name)


def test_logprobs_give_a_distribution(provider, load):
    rivals = [{"token": t, "logprob": p} for t, p in (("30", np.log(0.6)), ("40", np.log(0.4)), ("50", -9999.0))]
    provider.script.append(completion("30", logprobs={"content": [{"token": "30", "top_logprobs": rivals}]}))
    assert load(logprobs=True).answer(grey(20)).real.probability_over(35) == pytest.approx(0.4)
    assert (provider.calls[0]["logprobs"], provider.calls[0]["top_logprobs"]) == (True, 20)


def test_a_package_can_add_a_backend(tmp_path, monkeypatch):
    (info := tmp_path / "vendor-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: vendor\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[howold.backends]\nvendor = vendor:Vendor\nopenai = vendor:Vendor\n")
    page = (HOPPER.parent.parent / "docs" / "extending.md").read_text(encoding="utf-8")
    (tmp_path / "vendor.py").write_text(page.split("```python\n# vendor.py\n")[1].split("```")[0])
    monkeypatch.syspath_prepend(tmp_path)
    assert howold.estimate(HOPPER, "vendor:42")[0].age == 42
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        howold.load_model("openai:42")


@pytest.mark.parametrize("job", [howold.estimate, partial(howold.check, over=18), partial(howold.explain, grid=2)])
def test_a_job_lets_go_of_its_store(provider, tmp_path, job):
    provider.says, counts = lambda body: "40", []
    for _ in range(2):
        job(HOPPER, model="openai:m", base_url=provider.url, store=tmp_path / "replies.sqlite")
        counts.append(len(provider.calls))
    assert counts[0] == counts[1] > 0
