"""What a pod's commands and variables say about the worker that it runs."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from oxherd_cli.keda.command_lines import UNKNOWN, CommandLine, command_lines
from oxherd_cli.keda.environment import Environment
from oxherd_cli.keda.notes import Notes, Unconvertible
from oxherd_cli.keda.workload import Workload

_CELERY_PREFIX_VARIABLE = re.compile(r"(?i)GLOBAL_?KEY_?PREFIX$|(CELERY|BROKER).*KEY_?PREFIX$")
_CELERY_PREFIX_OPTION = re.compile(r"""global_keyprefix["']?\s*[:=]\s*["']([^"']+)""")
_N8N_LIMIT, _N8N_DEFAULT = "N8N_CONCURRENCY_PRODUCTION_LIMIT", 10


@dataclass(frozen=True)
class Concurrency:
    jobs: int | None
    basis: str
    """Where the number comes from, or why there is none."""
    unless: str = ""
    """What could overrule the number, and is not in the input."""


@dataclass(frozen=True)
class Program:
    framework: str
    concurrency: Concurrency
    queues: tuple[str, ...] = ()
    names_all_queues: bool = False
    prefix: str | None = None
    """What its Redis keys begin with."""


def program_of(workload: Workload, notes: Notes) -> Program | None:
    try:
        found = [program for each in workload.environments if (program := _in_container(each))]
        if not found:  # containers share variables, so those count only where no command tells
            return next(filter(None, map(_n8n_by_variables, workload.environments)), None)
    except Unconvertible as error:
        notes.check(f"the command of {workload} was not read, since {error}")
        return None
    if len({each.framework for each in found}) > 1:
        return None
    return _together(found) if len(found) > 1 else found[0]


def _in_container(environment: Environment) -> Program | None:
    found = [program for line in command_lines(environment) for read in _READERS if (program := read(line))]
    if len(found) > 1:
        several = Concurrency(None, "its script has several commands that start a worker")
        return Program(found[0].framework, several, prefix=found[0].prefix)
    return found[0] if found else None


def _together(programs: list[Program]) -> Program:
    parts = [each.concurrency for each in programs]
    unless = next((each.unless for each in parts if each.unless), "")
    total = Concurrency(sum(each.jobs or 0 for each in parts), f"{len(parts)} containers together", unless)
    return replace(
        programs[0],
        concurrency=next((each for each in parts if each.jobs is None), total),
        queues=tuple(dict.fromkeys(queue for each in programs for queue in each.queues)),
        names_all_queues=all(each.names_all_queues for each in programs),
    )


def _number(text: str, origin: str, line: CommandLine) -> Concurrency:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        return Concurrency(None, f"{origin} is not a number that the input shows")
    return Concurrency(int(text), origin, _unless_set(line.defaults.get(text), line))


def _unless_set(variable: str | None, line: CommandLine) -> str:
    unseen = line.environment.unseen() if variable else []
    return f"{' or '.join(unseen)} sets {variable}" if unseen else ""


def _with_queues(program: Program, listed: list[str], excluded: str = "") -> Program:
    names = [name.strip() for text in listed for name in text.split(",")]
    left_out = {name.strip() for name in excluded.split(",")}
    if not names or any(UNKNOWN in text for text in (*listed, excluded)):
        return program
    queues = tuple(dict.fromkeys(name for name in names if name and name not in left_out))
    return replace(program, queues=queues, names_all_queues=True)


def _celery(line: CommandLine) -> Program | None:
    if not (own := line.after("celery")):
        return None
    pairs = itertools.pairwise(["", *own.words])
    if not any(word == "worker" and before not in ("-A", "--app") for before, word in pairs):
        return None
    is_airflow = line.after("airflow") is not None and own.words[0] == "worker"

    def setting(name: str, *short: str) -> tuple[str, str]:
        """An option's value and origin. Celery also reads each option from a variable."""
        if (value := own.value(f"--{name}", *short)) is not None:
            return value, f"Celery's --{name}"
        variable = ("AIRFLOW__CELERY__WORKER_" if is_airflow else "CELERY_WORKER_") + name.upper()
        return own.variable(variable.replace("-", "_")) or "", variable

    (pool, pool_origin), (scale, scale_origin) = setting("pool", "-P"), setting("autoscale")
    number, origin = setting("concurrency", "-c")
    if "solo" in pool:
        concurrency = Concurrency(1, f"{pool_origin} solo")
    elif scale:
        bounds = [
            _number(each.strip(), scale_origin, own) for each in scale.split(",") if each.strip() != "0"
        ]
        unknown = (each for each in bounds if each.jobs is None)
        concurrency = next(unknown, None) or max(
            bounds, key=lambda each: each.jobs or 0, default=_number(scale, scale_origin, own)
        )
    elif number not in ("", "0"):
        concurrency = _number(number, origin, own)
    else:
        concurrency = Concurrency(
            None, "with no --concurrency, Celery runs worker_concurrency tasks, or one task for each CPU"
        )
    program = Program("celery", concurrency, prefix=_celery_prefix(own))
    queues, excluded = setting("queues", "-q" if is_airflow else "-Q")[0], setting("exclude-queues", "-X")[0]
    return _with_queues(program, [queues] * bool(queues), excluded)


def _celery_prefix(line: CommandLine) -> str | None:
    """Celery has no variable for it, so these are the names that applications choose."""
    for name in line.environment.names():
        if _CELERY_PREFIX_VARIABLE.search(name):
            return line.variable(name)
        if "OPTIONS" in name.upper() and (found := _CELERY_PREFIX_OPTION.search(line.variable(name) or "")):
            return found[1]
    return None


def _sidekiq(line: CommandLine) -> Program | None:
    if not (own := line.after("sidekiq")):
        return None
    if (number := own.value("-c", "--concurrency")) is not None:
        concurrency = _number(number, "Sidekiq's -c", own)
    elif number := own.variable("RAILS_MAX_THREADS"):
        concurrency = replace(_number(number, "RAILS_MAX_THREADS", own), unless="sidekiq.yml sets another")
    else:
        concurrency = Concurrency(None, "with no -c, Sidekiq takes its concurrency from sidekiq.yml")
    queues = [each.partition(",")[0] for each in own.values("-q", "--queue")]  # a weight may follow
    return _with_queues(Program("sidekiq", concurrency), queues)


def _has_n8n_variables(environment: Environment) -> bool:
    return any(name.startswith("QUEUE_BULL_") for name in environment.names())


def _n8n(line: CommandLine) -> Program | None:
    own = line.after("n8n") or line
    if "worker" not in own.words or (own is line and not _has_n8n_variables(line.environment)):
        return None
    if (number := own.value("--concurrency")) is not None:
        concurrency = _number(number, "n8n's --concurrency", own)
    elif own.has_unknown_options():
        concurrency = Concurrency(None, "the input does not show all of n8n's options")
    else:
        concurrency = Concurrency(_N8N_DEFAULT, "n8n's default")
    return _n8n_program(own, replace(concurrency, unless=concurrency.unless or _unless_set(_N8N_LIMIT, own)))


def _n8n_by_variables(environment: Environment) -> Program | None:
    if not _has_n8n_variables(environment):
        return None
    return _n8n_program(CommandLine([], environment), Concurrency(None, "n8n's command is not in the input"))


def _n8n_program(line: CommandLine, concurrency: Concurrency) -> Program:
    if (limit := line.variable(_N8N_LIMIT)) and limit != "-1":  # it overrules the option
        concurrency = _number(limit, _N8N_LIMIT, line)
    prefix = line.variable("QUEUE_BULL_PREFIX") or UNKNOWN
    if line.variable("QUEUE_BULL_REDIS_CLUSTER_NODES"):
        prefix = "{" + prefix.removeprefix("{").removesuffix("}") + "}"
    return Program("bull", concurrency, prefix=None if UNKNOWN in prefix else prefix)


def _rq(line: CommandLine) -> Program | None:
    own = line.after("rq")
    if (own and own.words[:1] == ["worker"]) or line.after("rqworker"):
        return Program("rq", Concurrency(1, "an RQ worker, which runs one job at a time"))
    if own and own.words[:1] == ["worker-pool"]:
        return Program("rq", _number(own.value("-n", "--num-workers") or "1", "RQ's --num-workers", own))
    return None


def _laravel(line: CommandLine) -> Program | None:
    if not (own := line.after("artisan")) or own.words[:1] not in (["queue:work"], ["queue:listen"]):
        return None
    program = Program("laravel", Concurrency(1, "a Laravel worker, which runs one job at a time"))
    return _with_queues(program, own.values("--queue")[-1:])


_READERS: tuple[Callable[[CommandLine], Program | None], ...] = (_celery, _sidekiq, _n8n, _rq, _laravel)
