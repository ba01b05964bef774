from temporalio import workflow

import tenuto
from shop.activities import note, total_takings


@workflow.defn
class NightlyReport:
    @workflow.run
    async def run(self) -> None:
        await note.execute(
            "reports", f"{workflow.now():%Y-%m-%d}: took {await total_takings.execute()}"
        )


tenuto.schedule("nightly-report", NightlyReport.run, cron="30 2 * * *", time_zone="Europe/London")
