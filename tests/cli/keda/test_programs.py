"""What `oxherd from-keda` learns from the command and the variables of the target's pod."""

import pytest

from tests.support.keda import (
    config_map,
    converted,
    deployment,
    in_app,
    queues_of,
    redis_list,
    scaled_object,
    trigger,
    variables,
)

pytestmark = pytest.mark.unit

CELERY = ["celery", "-A", "shop", "worker"]
FROM_SETTINGS = [{"configMapRef": {"name": "settings"}}]
SECRET = [{"name": "N", "valueFrom": {"secretKeyRef": in_app("n")}}]


def shell(script, **container):
    return {"command": ["/bin/sh", "-ec"], "args": [script]} | container


def running(container, *keys, flags=()):
    triggers = [redis_list(key, listLength="50") for key in keys]
    return converted(scaled_object(*triggers), deployment(**container), config_map(N="7"), flags=flags)


@pytest.mark.parametrize(
    ("key", "container", "concurrency"),
    [
        ("celery", {"command": [*CELERY, "--concurrency=8"]}, 8),
        ("celery", {"command": CELERY, "args": ["-c", "2", "--concurrency", "8"]}, 8),
        ("celery", {"command": ["python", "-m", *CELERY, "-c8"]}, 8),
        ("celery", {"image": "shop/celery:5", "args": ["-A", "shop", "worker", "-c", "8"]}, 8),
        ("celery", {"command": [*CELERY, "-c", "2", "--autoscale=10,3"]}, 10),
        ("celery", {"command": [*CELERY, "-c", "8", "--pool", "solo"]}, 1),
        ("celery", {"command": [*CELERY, "-Pgevent", "-c", "100"]}, 100),
        ("celery", {"command": CELERY, "env": variables(CELERY_WORKER_CONCURRENCY="6")}, 6),
        ("celery", {"command": [*CELERY, "-c", "$(N)"], "env": variables(M="3", N="$(M)")}, 3),
        ("celery", {"command": [*CELERY, "-c", "$(N)"], "envFrom": FROM_SETTINGS}, 7),
        ("celery", {"args": ["/venv/bin/celery -A shop worker -c 8"]}, 8),
        (
            "celery",
            shell("# it's -c 1\n./wait -c 2 && exec celery -A shop worker \\\n -c 8 # -c 3\nls -c"),
            8,
        ),
        ("celery", shell('celery -A worker beat & celery worker -c "${N}" 2>&1', envFrom=FROM_SETTINGS), 7),
        ("celery", shell("celery worker --concurrency=${N:-4}"), 4),
        ("celery", {"args": ["-c", "echo starting celery worker; celery worker -c 4"]}, 4),
        ("celery", {"command": ["sh", "entry.sh", *CELERY, "-c", "4"]}, 4),
        ("celery", {"command": ["sh", "-c", 'exec "$@"', "--", *CELERY, "-c", "4"]}, 4),
        ("celery", shell("export N=5; celery worker -c $N", envFrom=FROM_SETTINGS), 5),
        ("celery", shell("celery worker $OPTIONS", env=variables(OPTIONS="-l info -c 9")), 9),
        ("celery", shell("celery worker -n a@$(hostname) -c 9"), 9),
        (
            "celery",
            {
                "args": ["airflow", "celery", "worker"],
                "env": variables(AIRFLOW__CELERY__WORKER_CONCURRENCY="16"),
            },
            16,
        ),
        ("queue:a", shell("bundle exec sidekiq -c 12 -C a.yml", env=variables(RAILS_MAX_THREADS="3")), 12),
        ("queue:a", {"args": ["bundle", "exec", "sidekiq"], "env": variables(RAILS_MAX_THREADS="3")}, 3),
        ("queue:a", shell("RAILS_MAX_THREADS=4 bin/sidekiq"), 4),
        ("bull:jobs:wait", {"command": ["n8n"], "args": ["worker", "--concurrency=20"]}, 20),
        ("bull:jobs:wait", {"image": "docker.n8n.io/n8nio/n8n:2", "args": ["worker"]}, 10),
        (
            "bull:jobs:wait",
            {"args": ["worker", "--concurrency", "3"], "env": variables(QUEUE_BULL_REDIS_DB="0")},
            3,
        ),
        (
            "bull:jobs:wait",
            shell("n8n worker --concurrency=20", env=variables(N8N_CONCURRENCY_PRODUCTION_LIMIT="6")),
            6,
        ),
        (
            "bull:jobs:wait",
            shell("n8n worker --concurrency=20", env=variables(N8N_CONCURRENCY_PRODUCTION_LIMIT="-1")),
            20,
        ),
        ("rq:queue:a", {"command": ["rq", "worker", "a"]}, 1),
        ("rq:queue:a", {"command": ["rq", "worker-pool", "-n", "4", "a"]}, 4),
        ("queues:default", {"command": ["php", "artisan", "queue:work"]}, 1),
    ],
)
def test_concurrency_is_what_the_pod_runs_at_once(key, container, concurrency):
    result = running(container, key)
    assert result.worker["concurrency"] == concurrency
    assert result.says(f"concurrency is {concurrency}", "KEDA's target was 50")
    assert not result.says("taken to be Celery's")


@pytest.mark.parametrize(
    ("container", "cause"),
    [
        ({"command": CELERY}, "one task for each CPU"),
        ({"command": [*CELERY, "-c", "0"]}, "one task for each CPU"),
        ({"command": [*CELERY, "-c", "$(N)"], "env": SECRET}, "--concurrency is not a number"),
        ({"command": [*CELERY, "-c", "hunter2"]}, "--concurrency is not a number"),
        (shell("celery worker -c $(nproc)"), "--concurrency is not a number"),
        (shell("celery worker -c ${N:-4}", env=SECRET), "--concurrency is not a number"),
        (shell("N=`nproc`; celery worker -c $N", env=variables(N="2")), "--concurrency is not a number"),
        (shell("if x; then celery worker -c 1; else celery worker -c 2; fi"), "several"),
        (shell("celery worker -c 4 'unclosed"), ""),
        ({"command": [*CELERY, "-c", "$(N)"], "envFrom": [{"configMapRef": {"name": "${X}"}}]}, ""),
    ],
)
def test_a_concurrency_that_cannot_be_read_is_not_invented(container, cause):
    result = running(container, "celery")
    assert result.worker["concurrency"] == 50
    assert result.says("concurrency is KEDA's target", cause)
    assert "hunter2" not in result.stdout + result.stderr


def test_a_concurrency_that_something_unseen_may_override_says_so():
    unseen = [{"secretRef": {"name": "app"}}]
    assert running(shell("celery worker -c ${N:-4}", envFrom=unseen), "celery").says("is 4", "Secret app")
    assert not running(shell("celery worker -c 4", envFrom=unseen), "celery").says("Secret app")
    assert running(shell("sidekiq", env=variables(RAILS_MAX_THREADS="3")), "queue:a").says("sidekiq.yml")


def test_the_workers_of_several_containers_add_up():
    target = deployment(command=[*CELERY, "-c", "2"])
    others = [{"name": "b", "command": [*CELERY, "-c", "3", "-Q", "b"]}, {"name": "c", "args": ["-c", "9"]}]
    target["spec"]["template"]["spec"]["containers"] += others
    worker = converted(scaled_object(redis_list("celery")), target).worker
    assert (worker["concurrency"], queues_of(worker)) == (5, ["celery", "b"])


def test_concurrency_applies_only_where_the_trigger_counts_the_programs_jobs():
    def concurrency(source, *flags):
        target = deployment(command=[*CELERY, "-c", "16", "-Q", "a"])
        return converted(scaled_object(source), target, flags=flags).worker["concurrency"]

    assert concurrency(trigger("rabbitmq", host="amqp://mq", queueName="a")) == 16
    assert concurrency(trigger("aws-sqs-queue", queueURL="shop-a", awsRegion="r")) == 16
    assert (
        concurrency(trigger("postgresql", host="db", query="SELECT count(*) / 16", targetQueryValue="1")) == 1
    )
    assert concurrency(redis_list("a"), "--framework", "none") == 5


@pytest.mark.parametrize(
    ("keys", "container", "prefix", "queues", "note"),
    [
        (["shop:celery"], {}, "shop:", ["celery"], "taken to be the prefix"),
        (
            ["shop:celery", "shop:mail"],
            {"command": CELERY},
            "shop:",
            ["celery", "mail"],
            "taken to be the prefix",
        ),
        (["shop:celery\x06\x163"], {}, "shop:", ["celery"], "taken to be the prefix"),
        (["{shop}mail"], {"command": [*CELERY, "-Q", "mail"]}, "{shop}", ["mail"], None),
        (["a:eu:mail"], {"command": [*CELERY, "-Q", "eu:mail"]}, "a:", ["eu:mail"], None),
        (["shop:mail", "shop:mail:3"], {"command": [*CELERY, "-Qmail"]}, "shop:", ["mail"], None),
        (["shop:celery"], {"command": [*CELERY, "--queues=shop:celery"]}, None, ["shop:celery"], None),
        (["queue:a"], {"command": [*CELERY, "-Q", "queue:a"]}, None, ["queue:a"], None),
        (
            ["shop_mail"],
            {"command": CELERY, "env": variables(CELERY_GLOBAL_KEYPREFIX="shop_")},
            "shop_",
            ["mail"],
            None,
        ),
        (
            ["shop:mail"],
            {"command": CELERY, "env": variables(OPTIONS='{"global_keyprefix": "shop:"}')},
            "shop:",
            ["mail"],
            None,
        ),
        (["shop:mail"], {"command": CELERY}, None, ["shop:mail"], "If shop: is"),
        (["shop_celery"], {"command": CELERY}, None, ["shop_celery"], "If shop_ is"),
        (["shop:celery", "mail"], {}, None, ["shop:celery", "mail"], None),
    ],
)
def test_celerys_key_prefix_is_not_part_of_a_queues_name(keys, container, prefix, queues, note):
    result = running(container, *keys)
    assert result.server["backend"] == "celery"
    assert (result.server.get("celery", {}).get("globalKeyprefix"), queues_of(result.worker)) == (
        prefix,
        queues,
    )
    assert result.says("global_keyprefix", note) if note else not result.says("global_keyprefix")


@pytest.mark.parametrize(
    ("key", "command", "queues"),
    [
        ("a", [*CELERY, "-Q", "a, b,c", "-X", "c"], ["a", "b"]),
        ("queue:a", ["sidekiq", "-q", "a,2", "--queue=b"], ["a", "b"]),
        ("queues:a", ["php", "artisan", "queue:work", "--queue=b,a"], ["a", "b"]),
    ],
)
def test_the_pods_other_queues_are_counted_so_that_their_jobs_keep_it(key, command, queues):
    result = running({"command": command}, key)
    assert queues_of(result.worker) == queues
    assert result.says("also takes jobs from b")


def test_a_trigger_on_a_queue_that_the_pod_does_not_read_is_named():
    assert running({"command": [*CELERY, "-Q", "a"]}, "a", "bulk_a").says("takes no jobs from bulk_a")


@pytest.mark.parametrize(
    ("key", "env", "settings"),
    [
        ("bull:jobs:wait", variables(QUEUE_BULL_REDIS_HOST="redis"), None),
        ("n8n:jobs:active", variables(QUEUE_BULL_PREFIX="n8n"), {"prefix": "n8n"}),
        ("bull:jobs:wait", variables(QUEUE_BULL_PREFIX="n8n"), {"prefix": "n8n"}),
    ],
)
def test_n8ns_variables_mean_bull_and_give_its_prefix(key, env, settings):
    result = running({"env": env}, key)
    assert (result.server["backend"], result.server.get("bull"), result.worker["queue"]) == (
        "bull",
        settings,
        "jobs",
    )
    assert not result.says("told apart")
    assert result.says("KEDA saw no jobs") == (settings is not None and key.startswith("bull"))


def test_n8ns_variables_may_come_from_a_config_map_and_a_flag_overrules_them():
    objects = scaled_object(), deployment(envFrom=FROM_SETTINGS), config_map(QUEUE_BULL_REDIS_HOST="redis")
    assert converted(*objects).server["backend"] == "bull"
    result = converted(*objects, flags=["--framework", "bullmq"])
    assert result.server["backend"] == "redis"
    assert result.says("n8n", "--framework bullmq")


def test_an_image_that_is_named_after_bullmq_settles_the_question():
    assert not running({"image": "bullmq-worker"}, "bull:a:wait").says("told apart")
