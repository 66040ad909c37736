# A long job that saves its progress, so that a deploy or a drain loses none of it. See docs/guides/long-jobs.md.
#   kubectl oxherd add training --server jobs --data '{"steps": 600}'
#   kubectl rollout restart deployment trainer-worker
# The job's result says from which step its last run went on.
apiVersion: oxherd.dev/v1alpha1
kind: QueueServer
metadata:
  name: jobs
spec: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trainer-code
data:
  trainer.py: |
    import time

    from oxherd import HandBack, Job

    SAVE_EVERY = 20


    def train_one_step() -> None:
        time.sleep(0.1)


    def train(job: Job) -> dict:
        steps, resumed_from = job.data["steps"], job.data.get("done", 0)
        for done in range(resumed_from, steps):
            if job.stopping:
                job.update_data({**job.data, "done": done})
                raise HandBack
            if done % SAVE_EVERY == 0:  # a node can also vanish with no warning
                job.update_data({**job.data, "done": done})
            train_one_step()
            job.progress(100 * (done + 1) // steps)
        return {"steps": steps, "resumedFrom": resumed_from}
---
apiVersion: oxherd.dev/v1alpha1
kind: Worker
metadata:
  name: trainer
spec:
  serverRef: {name: jobs}
  queue: training
  handler:
    python: {function: "trainer:train", configMap: trainer-code}
  drainTimeout: 20s # for one step and one checkpoint, not for the whole job
  strategy: {maxSurge: 0}
  protectBusyPods: true
