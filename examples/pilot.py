"""A whole pilot, as an app and its operator would run it against services that are already up.

    python examples/pilot.py COORDINATOR AGENT CERTS

CERTS holds the folders `operator` and `app`. Dice stand in for the people, and a round comes each
second where a real pilot has one a day.
"""

import random
import sys
import time
from pathlib import Path

from fedmaas import Client, ConsumerClient
from fedmaas.v1.coordinator_pb2 import RUN_STATE_FINISHED

COLUMNS = "age", "income", "female", "full_time", "student", "retired", "impaired", "car"
ZONES = "48", "79", "142", "161", "170", "236"


def travel(app: ConsumerClient, consumer: str, day: int) -> str:
    """Plan a trip and perhaps rate it. Gives the id of the policy that planned it."""
    departure = time.time() + (day + random.random()) * 86_400
    trip = app.plan(consumer, f"day-{day}", *random.sample(ZONES, 2), departure)
    if trip.journey.legs and random.random() < 0.8:
        app.rate(consumer, f"day-{day}", stars=5 if trip.journey.time < 1 else 3)
    return trip.policy_id


def main(coordinator: str, agent: str, certs: str) -> None:
    with (
        Client(coordinator, Path(certs, "operator")) as operator,
        ConsumerClient(agent, Path(certs, "app")) as app,
    ):
        consumers = [f"customer-{number}" for number in range(40)]
        for consumer in consumers:
            app.enrol(consumer, {column: random.random() for column in COLUMNS})
            travel(app, consumer, day=0)  # On fixed weights, until a policy is promoted.

        run = operator.start_run({"preset": "pilot", "rounds": 4, "round_interval": 1})
        for day in (1, 2):
            for consumer in consumers:
                travel(app, consumer, day)
        run = operator.wait(run.id)
        if run.state != RUN_STATE_FINISHED:
            sys.exit(run.reason)
        print(f"trained: {run.reason}; spent epsilon {app.ledger(consumers[0]).epsilon:.2f}")

        operator.promote_policy(run.id)
        time.sleep(1)  # Agents are told at once.
        print("planned by the new policy:", travel(app, consumers[0], day=3) == run.id)
        operator.roll_back_policy()
        time.sleep(1)
        print("back on fixed weights:", travel(app, consumers[0], day=4) == "")

        app.forget(consumers[0])
        print(f"forgotten; spent epsilon {app.ledger(consumers[0]).epsilon:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
