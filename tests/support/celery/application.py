"""The application in shop.py on a local broker: its real workers as processes, and its real producer."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import celery

from hack.bootstrap import install_celery
from hack.commands import run
from hack.tools import CELERY_RELEASES
from oxherd_backends.contract.settings import ServerSettings

FOLDER = Path(__file__).parent
LATEST = celery.__version__.rpartition(".")[0]
QUIET = ("--without-heartbeat", "--without-gossip", "--without-mingle")


class WorkerProcess(subprocess.Popen):
    def crash(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()


class Shop(contextlib.ExitStack):
    def __init__(self, url, config=None, release=LATEST, **options):
        """`config` is Celery's, and `options` are the same settings as a QueueServer has them."""
        super().__init__()
        self.url, self.config, self.options = url, config or {}, options
        self._release = release
        self.notes = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="oxherd-celery-")))
        self._log = self.notes / "workers.log"
        self.callback(lambda: self._log.exists() and print(self._log.read_text()))
        self.app = celery.Celery(broker=url, set_as_current=False)
        self.app.conf.update(self.config)
        self.connection = self.enter_context(self.app.connection_for_write())

    def settings(self, url=None, **options):
        return ServerSettings(backend="celery", url=url or self.url, options=self.options | options)

    def send(self, task, queue, *args, **options):
        producer = self.app.amqp.Producer(self.connection, auto_declare=False)
        return self.app.send_task(f"shop.{task}", args, queue=queue, producer=producer, **options).id

    def worker(self, *queues, host="pod-a", pool="threads", concurrency=2, flags=QUIET, **config):
        command = [sys.executable, "-m", "celery", "--app=shop", "worker", f"--hostname=celery@{host}"]
        command += [f"--queues={','.join(queues)}", f"--pool={pool}", f"--concurrency={concurrency}", *flags]
        command += ["--loglevel=info", f"--logfile={self._log}"]
        process = WorkerProcess(command, cwd=FOLDER, env=self._environment(config), process_group=0)
        self.callback(process.crash)
        return process

    def produce(self, code):
        """Run code in the application, as a producer of the workers' own release."""
        run(sys.executable, "-c", f"from shop import *\n{code}", cwd=FOLDER, env=self._environment({}))

    def _environment(self, config):
        return os.environ | {
            "CELERY_BROKER_URL": self.url,
            "NOTES": str(self.notes),
            "SHOP_CONFIG": json.dumps(self.config | config),
            "C_FORCE_ROOT": "1",
            **(
                {"PYTHONPATH": str(install_celery(self._release))} if self._release in CELERY_RELEASES else {}
            ),
        }

    def has_started(self, name):
        return (self.notes / f"{name}.started").exists()

    def has_succeeded(self, task_id):
        return f"[{task_id}] succeeded" in self._log.read_text()

    def release(self, *names):
        for name in names:
            (self.notes / f"{name}.released").touch()

    def noted(self, name):
        path = self.notes / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else None
