from oxherd import Job


async def send(job: Job) -> dict:
    return {"sent": job.data["list"]}
