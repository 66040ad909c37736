# Functions by job name, typed data and a lifespan, in batches and in child processes.
# It uses the QueueServer of quickstart.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: order-code
data:
  orders.py: |
    import sqlite3

    from pydantic import BaseModel

    from oxherd import Job, Unrecoverable


    class Order(BaseModel):
        item: str
        quantity: int


    async def lifespan():
        database = sqlite3.connect(":memory:")
        database.execute("CREATE TABLE orders (item, quantity)")
        yield database
        database.close()


    async def store(jobs: list[Job[Order]]) -> None:
        rows = [(job.data.item, job.data.quantity) for job in jobs]
        jobs[0].state.executemany("INSERT INTO orders VALUES (?, ?)", rows)


    def price(jobs: list[Job[Order]]) -> list:
        return [5 * job.data.quantity or Unrecoverable("nothing to price") for job in jobs]
---
apiVersion: oxherd.dev/v1alpha1
kind: Worker
metadata:
  name: orders
spec:
  serverRef: {name: jobs}
  queue: orders
  handler:
    python:
      functions: {store: "orders:store", price: "orders:price"}
      lifespan: "orders:lifespan"
      isolation: process
      configMap: order-code
  batch: {size: 50, wait: 200ms}
