"""Writes the synthetic bike shop in data/. No real person or sale is in it. README.md lists the patterns."""

import csv
import sys
from datetime import date
from pathlib import Path

import numpy as np

SEED = 2022
REGIONS = ["Europe", "North America", "Pacific"]
COMMUTES = ["0-2 km", "2-5 km", "5-15 km", "15+ km"]
OCCUPATIONS = ["Student", "Manual", "Clerical", "Professional", "Management", "Retired"]
# Per kind of shopper: each product's chance to come first, and the chance that another follows a product.
SHOPPERS = {
    "mountain": (
        {"Mountain Bike": 0.45, "Mountain Tire": 0.35, "Helmet": 0.2},
        {
            "Mountain Bike": {"Helmet": 0.45, "Bottle Cage": 0.35},
            "Mountain Tire": {"Mountain Tube": 0.85},
            "Mountain Tube": {"Patch Kit": 0.5, "Pump": 0.15},
            "Helmet": {"Gloves": 0.4},
            "Bottle Cage": {"Water Bottle": 0.85},
        },
    ),
    "road": (
        {"Road Bike": 0.4, "Road Tire": 0.35, "Jersey": 0.25},
        {
            "Road Bike": {"Bottle Cage": 0.5, "Jersey": 0.3},
            "Road Tire": {"Road Tube": 0.8},
            "Road Tube": {"Pump": 0.4, "Patch Kit": 0.2},
            "Jersey": {"Socks": 0.4, "Helmet": 0.2},
            "Bottle Cage": {"Water Bottle": 0.85},
        },
    ),
    "city": (
        {"City Bike": 0.55, "Lights": 0.25, "Water Bottle": 0.2},
        {
            "City Bike": {"Lock": 0.75, "Helmet": 0.1},
            "Lock": {"Lights": 0.6},
            "Lights": {"Helmet": 0.35, "Bell": 0.3},
        },
    ),
}


def generate_people(random, size):
    """The columns that customers and prospects share, and each person's chance of buying a bike."""
    stage = random.choice(3, size, p=[0.3, 0.5, 0.2])
    age = np.clip(random.normal(np.array([26, 43, 66])[stage], np.array([4, 6, 5])[stage]), 18, 88).round()
    jobs = np.array(
        [[0.4, 0.2, 0.2, 0.2, 0, 0], [0, 0.15, 0.25, 0.4, 0.2, 0], [0, 0.05, 0.05, 0.1, 0.1, 0.7]]
    )
    job = np.array([random.choice(6, p=jobs[stage_index]) for stage_index in stage])
    children = random.poisson(np.array([0.2, 1.7, 0.4])[stage])
    cars = np.minimum(random.poisson(np.array([0.6, 1.6, 1.1])[stage]), 4)
    pay = np.array([-8000, 0, 4000, 22000, 38000, -14000])[job]
    income = np.maximum(14000 + 600 * age + 3000 * cars + pay + random.normal(0, 7000, size), 6000).round(-2)
    region, commute = random.choice(3, size, p=[0.35, 0.45, 0.2]), random.choice(4, size)
    odds = 1.3 - 0.85 * cars + np.array([0.9, 0.7, -0.4, -1.3])[commute] + 0.9 * (region == 2)
    odds += -1.8 * (age >= 58) + 1.6 * ((income >= 65000) & (children == 0)) - 0.4
    columns = {
        "Age": age.astype(int),
        "Gender": random.choice(["F", "M"], size),
        "Region": np.array(REGIONS)[region],
        "Occupation": np.array(OCCUPATIONS)[job],
        "Commute": np.where(random.random(size) < 0.03, "", np.array(COMMUTES)[commute]),
        "Children": children,
        "Cars": cars,
        "Income": income.astype(int),
    }
    return columns, 1 / (1 + np.exp(-odds))


def generate_basket(random, shopper):
    first, following = SHOPPERS[shopper]
    products = [random.choice(list(first), p=list(first.values()))]
    while choices := following.get(products[-1]):
        picked = random.choice([*choices, ""], p=[*choices.values(), 1 - sum(choices.values())])
        if not picked:
            break
        products.append(picked)
    return products


def generate_orders_and_lines(random, size, customers):
    buyers = random.integers(0, len(customers["Region"]), size)
    regions = customers["Region"][buyers]
    tastes = {"Europe": [0.2, 0.3, 0.5], "North America": [0.5, 0.35, 0.15], "Pacific": [0.3, 0.55, 0.15]}
    baskets = [generate_basket(random, random.choice(list(SHOPPERS), p=tastes[region])) for region in regions]
    ids = np.arange(size) + 50001
    lines = [
        (id, index, name)
        for id, names in zip(ids, baskets, strict=True)
        for index, name in enumerate(names, 1)
    ]
    orders = {"OrderId": ids, "CustomerId": buyers + 1001, "Region": regions}
    return orders, dict(zip(("OrderId", "LineNumber", "Product"), zip(*lines, strict=True), strict=True))


def generate_monthly_sales(random, months=60):
    step, rows = np.arange(months), []
    for region, level, growth, peak in zip(REGIONS, (220, 310, 120), (2.0, 1.2, 1.6), (6, 6, 0), strict=True):
        season = 0.3 * level * np.cos(2 * np.pi * (step - peak) / 12) + 0.15 * level * (step % 12 == 11)
        units = (level + growth * step + season + random.normal(0, 0.035 * level, months)).round().astype(int)
        revenue = (units * random.normal(640, 12, months)).round(2)
        rows += [
            (region, date(2020 + index // 12, index % 12 + 1, 1), units[index], revenue[index])
            for index in step
        ]
    return dict(zip(("Region", "Month", "Units", "Revenue"), zip(*rows, strict=True), strict=True))


def write_all(directory):
    random = np.random.default_rng(SEED)
    customers, chance = generate_people(random, 3000)
    bought = np.where(random.random(3000) < chance, "Yes", "No")
    orders, lines = generate_orders_and_lines(random, 2500, customers)
    tables = {
        "customers": {"CustomerId": np.arange(3000) + 1001, **customers, "BikeBuyer": bought},
        "prospects": {"ProspectId": np.arange(200) + 1, **generate_people(random, 200)[0]},
        "orders": orders,
        "order_lines": lines,
        "monthly_sales": generate_monthly_sales(random),
    }
    directory.mkdir(exist_ok=True)
    for name, columns in tables.items():
        with (directory / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])


if __name__ == "__main__":
    write_all(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "data")
