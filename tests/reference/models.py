"""Writes models.csv, a made-up table, and models.json: its fits by statsmodels and lifelines.

`tests/nodes/models` serves each `centre` of the table as a site, and asks each case of them all.
"""

import json
from pathlib import Path

import lifelines
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lifelines.statistics import multivariate_logrank_test

HERE = Path(__file__).parent
ROWS = 600
TIMES = [10, 20, 40]

random = np.random.default_rng(1)
centre = np.repeat(["east", "north", "west"], ROWS // 3)
# Each site lacks a stage that another has, and the sites differ in risk and in follow-up.
stages = {"east": [2, 3], "north": [1, 2, 3], "west": [1, 3, 4]}
table = pd.DataFrame(
    {
        "centre": centre,
        "age": random.integers(30, 80, ROWS),
        "arm": random.choice(["drug", "placebo"], ROWS),
        "stage": [float(random.choice(stages[own])) for own in centre],
        "weight": random.integers(5, 30, ROWS) / 10,
        "stamp": 1e8 + random.integers(0, 100, ROWS) / 4,
    }
)
risk = (table.age - 55) / 25 + 0.3 * table.stage - 0.6 * (table.arm == "drug") + 0.7 * (centre == "west") - 1
table["pressure"] = (130 + 10 * risk + random.normal(0, 5 + table.age / 10)).round(1)
table["ill"] = (random.random(ROWS) < 1 / (1 + np.exp(-risk))).astype(int)
ends = random.exponential(30 / np.exp(risk)), random.uniform(0, np.where(centre == "east", 60, 120))
table["exact"] = (np.minimum(*ends) + 0.01).round(6)
table["months"] = np.ceil(table.exact)
table["died"] = (ends[0] < ends[1]).astype(int)
table["visits"] = random.poisson(table.months * np.exp(risk) / 10)
table.loc[random.random(ROWS) < 0.06, "pressure"] = np.nan
table.to_csv(HERE / "models.csv", index=False)
table["site"] = table.centre


def terms(fit, names=None):
    ends = np.asarray(fit.conf_int())
    columns = zip(names or fit.params.index, fit.params, fit.bse, fit.pvalues, ends[:, 0], ends[:, 1], strict=True)
    return [dict(zip(["term", "estimate", "se", "p", "low", "high"], row, strict=True)) for row in columns]


def linear(formula, weights=1.0, **options):
    fit = smf.wls(formula, table, weights=weights).fit(**options)
    return {"n": int(fit.nobs), "deviance": fit.ssr, "terms": terms(fit)}


def general(formula, family, cov_type="nonrobust", **options):
    fit = smf.glm(formula, table, family=family, **options).fit(tol=1e-13, cov_type=cov_type)
    return {"n": int(fit.nobs), "deviance": fit.deviance, "terms": terms(fit)}


def cox(formula, strata, ties="efron"):
    model = smf.phreg(formula, table, status=table.died, strata=np.asarray(strata), ties=ties)
    fit = model.fit(tol=1e-13)
    return {"n": ROWS, "loglik": fit.llf, "terms": terms(fit, model.exog_names)}


def robust_cox():
    fitter = lifelines.CoxPHFitter()
    options = {"precision": 1e-13, "r_precision": 1e-16}
    columns = table[["age", "stage", "exact", "died", "weight", "site"]]
    fitter.fit(columns, "exact", "died", strata="site", weights_col="weight", robust=True, fit_options=options)
    rows = fitter.summary.iterrows()
    return {"terms": [{"term": name, "estimate": row["coef"], "se": row["se(coef)"]} for name, row in rows]}


def renamed(result, names):
    for term, name in zip(result["terms"], names, strict=True):
        term["term"] = name
    return result


def curves(by):
    groups = []
    for name, rows in table.groupby(by):
        fit = lifelines.KaplanMeierFitter().fit(rows.months, rows.died)
        ends = fit.confidence_interval_
        points = [
            {"time": time, "survival": fit.predict(time), "low": low, "high": high}
            for time in TIMES
            for low, high in [ends.loc[:time].iloc[-1]]
        ]
        groups.append({"group": name, "median": fit.median_survival_time_, "points": points})
    test = multivariate_logrank_test(table.months, table[by], table.died)
    return {"curves": groups, "logrank": {"chi2": test.test_statistic, "p": test.p_value}}


binomial, poisson = sm.families.Binomial(), sm.families.Poisson()
by_site = sm.duration.survdiff(table.months, table.died, table.arm, strata=table.site)
table["band"] = pd.cut(table.age, [0, 45, 60, np.inf])
table["moved"] = table.stamp - 1e8
moved = linear("pressure ~ moved", cov_type="HC0")["terms"][1] | {"term": "stamp"}
banded = ["Intercept", "cut(age, c(0, 45, 60, Inf))[T.(45,60]]", "cut(age, c(0, 45, 60, Inf))[T.(60,Inf]]"]
relevelled = ["Intercept", *(f"relevel(factor(stage), ref = '3')[T.{level}.0]" for level in (1, 2, 4))]
fits = [
    (["pressure ~ age * arm + C(stage)"], linear("pressure ~ age * arm + C(stage)")),
    (["pressure ~ 0 + arm + age:arm"], linear("pressure ~ 0 + arm + age:arm")),
    (["pressure ~ arm / age"], linear("pressure ~ arm / age")),
    (["pressure ~ (age + stage + weight)^2"], linear("pressure ~ (age + stage + weight) ** 2")),
    (["np.log(pressure) ~ age + I(age ** 2) + site"], linear("np.log(pressure) ~ age + I(age ** 2) + site")),
    (["pressure ~ age", "--weights", "weight"], linear("pressure ~ age", table.weight)),
    (
        ["pressure ~ arm + age", "--weights", "weight", "--robust"],
        linear("pressure ~ arm + age", table.weight, cov_type="HC0"),
    ),
    (["pressure ~ age - 1", "--robust"], linear("pressure ~ age - 1", cov_type="HC0")),
    (["pressure ~ stamp", "--robust"], {"terms": [{"term": "Intercept"}, moved]}),
    (["pressure ~ cut(age, c(0, 45, 60, Inf))"], renamed(linear("pressure ~ band"), banded)),
    (
        ["pressure ~ relevel(factor(stage), ref = '3')"],
        renamed(linear("pressure ~ C(stage, Treatment(3.0))"), relevelled),
    ),
    (
        ["ill ~ arm * site + C(stage, Treatment(3.0)) + I(age > 60)", "--family", "binomial"],
        general("ill ~ arm * site + C(stage, Treatment(3.0)) + I(age > 60)", binomial),
    ),
    (
        ["ill ~ age + arm", "--family", "binomial", "--robust"],
        general("ill ~ age + arm", binomial, "HC0"),
    ),
    (
        ["ill ~ age + offset(0.3 * stage)", "--family", "binomial", "--weights", "weight"],
        general("ill ~ age", binomial, offset=0.3 * table.stage, freq_weights=table.weight),
    ),
    (
        ["visits ~ age + arm + offset(log(months))", "--family", "poisson"],
        general("visits ~ age + arm", poisson, offset=np.log(table.months)),
    ),
    (["visits ~ C(stage)", "--family", "poisson", "--robust"], general("visits ~ C(stage)", poisson, "HC0")),
    (["Surv(months, died) ~ age * arm + C(stage)"], cox("months ~ age * arm + C(stage)", table.site)),
    (["Surv(months, died) ~ age", "--ties", "breslow"], cox("months ~ age", table.site, "breslow")),
    (
        ["Surv(months, died) ~ age + strata(stage, arm)"],
        cox("months ~ age", table.site + table.arm + table.stage.astype(str)),
    ),
    (["Surv(exact, died) ~ age + stage", "--weights", "weight", "--robust"], robust_cox()),
]
reference = {
    "fits": [{"ask": ask, "expect": expect} for ask, expect in fits],
    "curves": {by: curves(by) for by in ["arm", "stage"]},
    "logrank_by_site": {"chi2": by_site[0], "p": by_site[1]},
}
(HERE / "models.json").write_text(json.dumps(reference, indent=1) + "\n")
