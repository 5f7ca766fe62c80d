"""Write a suite of laws from other sciences, at their real scales, for trying new mechanisms on.

python benchmarks/fresh_laws.py FOLDER

The laws, constants and ranges are model-authored and the rows simulated. The folder has the layout
that `eqsmith bench` reads. A range that spans over 30-fold is sampled evenly in its logarithm.
"""

import json
import sys
from pathlib import Path

import numpy as np
import sympy

FIELD = {
    "planck": (
        "1.191e-16/(w**5*(exp(0.014388/(w*T)) - 1))",
        {"w": (5e-7, 5e-6), "T": (1500, 6000)},
    ),
    "van_der_waals": ("8.314*T/(V - 4.27e-5) - 0.364/V**2", {"T": (320, 600), "V": (1e-4, 4e-3)}),
    "gompertz": ("820*exp(-5.3*exp(-0.21*t))", {"t": (0.5, 25)}),
    "haldane": ("0.52*S/(12 + S + S**2/140)", {"S": (1, 900)}),
    "diode": ("2.5e-9*(exp(6300*V/T) - 1)", {"V": (0.02, 0.5), "T": (260, 380)}),
    "lennard_jones": ("6.6e-21*((3.4e-10/r)**12 - (3.4e-10/r)**6)", {"r": (3.45e-10, 8e-10)}),
    "bet": ("31*85*x/((1 - x)*(1 + 84*x))", {"x": (0.01, 0.6)}),
    "paschen": ("365*p*d/(log(15*p*d) - 1.53)", {"p": (2, 80), "d": (0.4, 5)}),
    "bertalanffy": ("4100*(1 - exp(-0.23*(t + 0.7)))**3", {"t": (0.5, 15)}),
    "water_wave": ("sqrt(9.81*k*tanh(k*h))", {"k": (0.02, 2), "h": (0.5, 30)}),
    "lorentzian": ("0.4 + 12/(1 + ((f - 532)/7.5)**2)", {"f": (490, 580)}),
    "maxwell": ("5.2e-3*v**2*exp(-1.68e-3*v**2/T)/T**1.5", {"v": (50, 1100), "T": (200, 700)}),
    "debye_huckel": ("-0.509*z**2*sqrt(s)/(1 + 1.31*sqrt(s))", {"z": (1, 3), "s": (1e-3, 0.5)}),
    "annuity": ("P*r/(1 - (1 + r)**(-n))", {"P": (1e4, 5e5), "r": (0.01, 0.12), "n": (5, 40)}),
    "rocket": ("9.81*Isp*log(1 + mp/md)", {"Isp": (220, 450), "mp": (500, 9e4), "md": (300, 2e4)}),
    "herschel": ("14 + 3.2*g**0.57", {"g": (0.1, 900)}),
    "genuchten": ("0.06 + 0.37/(1 + (0.036*h)**1.56)**0.36", {"h": (1, 5000)}),
    "inhibition": ("44*S/(0.8*(1 + B/0.15) + S)", {"S": (0.1, 20), "B": (0.01, 2)}),
    "nfw": ("6.1e6/(r/18*(1 + r/18)**2)", {"r": (0.5, 200)}),
    "schechter": ("0.016*(L/2e10)**(-1.25)*exp(-L/2e10)", {"L": (1e8, 8e10)}),
    "antoine": ("exp(16.39 - 3886/(T - 42.98))", {"T": (280, 470)}),
    "ranz": ("2 + 0.6*sqrt(Re)*Sc**(1/3)", {"Re": (1, 2000), "Sc": (0.6, 400)}),
    "ricker": ("3.4*S*exp(-S/5200)", {"S": (100, 20000)}),
    "two_phase_decay": ("60*exp(-1.9*t) + 14*exp(-0.12*t)", {"t": (0.05, 20)}),
    "isentropic": ("p0*(1 + 0.2*M**2)**(-3.5)", {"p0": (1e5, 9e5), "M": (0.1, 3)}),
    "resonance": ("F/sqrt((410 - w**2)**2 + 14*w**2)", {"F": (1, 20), "w": (3, 45)}),
    "varshni": ("1.519 - 5.4e-4*T**2/(T + 204)", {"T": (10, 900)}),
    "diffusion": ("0.8*(1 - erf(x/(2*sqrt(3e-11*t))))", {"x": (1e-5, 6e-4), "t": (3e3, 4e4)}),
    "logistic": ("9500/(1 + 240*exp(-0.37*t))", {"t": (1, 30)}),
    "wind_chill": (
        "13.12 + 0.6215*T - 11.37*v**0.16 + 0.3965*T*v**0.16",
        {"T": (-40, -2), "v": (5, 80)},
    ),
    "fin": ("k*sqrt(h/k)*tanh(14*L*sqrt(h/k))", {"k": (15, 400), "h": (10, 200), "L": (0.02, 0.3)}),
    "compton": ("W/(1 + W/511*(1 - cos(a)))", {"W": (50, 2000), "a": (0.2, 3)}),
    "doublet": (
        "3 + 80/(1 + ((w - 589)/0.11)**2) + 41/(1 + ((w - 589.6)/0.11)**2)",
        {"w": (588, 591)},
    ),
    "photopeak": ("310 - 0.31*E + 900*exp(-((E - 662)/31)**2)", {"E": (450, 850)}),
    "chromatogram": (
        "2 + 35*exp(-((t - 4.1)/0.4)**2) + 60*exp(-((t - 6.3)/0.5)**2)"
        " + 22*exp(-((t - 7.4)/0.6)**2)",
        {"t": (2, 10)},
    ),
    "diauxie": (
        "0.05 + 0.6/(1 + exp(-1.7*(t - 5))) + 0.9/(1 + exp(-0.8*(t - 14)))",
        {"t": (1, 22)},
    ),
}
REARRANGED = {
    "snell_offset": "asin((a - b)/(5*c*d))",
    "lever": "a*(b - c)/(c - d - 5)",
    "isothermal": "a*exp(-b/(c*d*e))",
    "junction": "a*b*log(1 + c/d)/e",
    "phase_angle": "acos(1 - a/(3*b))/c",
    "velocity_sum": "(a + b)/(1 + a*b/c**2)",
    "magnetisation": "a/(b*tanh(b*c/(d*e)))",
    "grating": "a*sin(b/2)**2/sin(b*c/2)**2",
    "harmonic": "a/(cos(b*c)*(d*cos(b*c) + 1))",
    "potential": "a*b*c*d/(a*b*c + e*d)",
    "thermal_mode": "a*b/(2*pi*(exp(a*b/(2*pi*c*d)) - 1))",
    "lorentz_force": "a/(b + c*d*sin(e))",
    "mean_field": "(a - b*c/(d*e))*f**2*d/b",
    "two_level": "2*a*cosh(b*c/(d*e))",
}


def draw(ranges, count, rng, widen=0.0):
    columns = []
    for low, high in ranges.values():
        place = rng.uniform(-widen, 1 + widen, count)
        if low > 0 and high / low > 30:
            columns.append(low * (high / low) ** place)
        else:
            columns.append(
                np.maximum(low + (high - low) * place, 0.9 * low if low > 0 else -np.inf)
            )
    return np.array(columns)


def write(folder):
    (folder / "data").mkdir(parents=True, exist_ok=True)
    rng, problems = np.random.default_rng(0), []
    cases = [(name, "field", *entry) for name, entry in FIELD.items()]
    cases += [(f"{name}_noisy", "field-noisy", *entry) for name, entry in FIELD.items()]
    for name, law in REARRANGED.items():
        letters = sorted(symbol.name for symbol in sympy.sympify(law).free_symbols)
        cases.append((name, "transform", law, dict.fromkeys(letters, (1, 4))))
    for name, family, law, ranges in cases:
        symbols = {column: sympy.Symbol(column) for column in ranges}
        function = sympy.lambdify(list(symbols.values()), sympy.sympify(law, locals=symbols))
        count = {"field": 200, "field-noisy": 100, "transform": 5000}[family]
        splits = {}
        for split, rows in (("train", count), ("test", 200), ("probe", 500)):
            X = draw(ranges, rows, rng, 0.1 * (split == "probe" and family != "transform"))
            splits[split] = np.column_stack([function(*X), *X])
        if family == "field-noisy":
            splits["train"][:, 0] *= 1 + 0.01 * rng.standard_normal(count)
        splits["train"] = np.vectorize(lambda value: float(f"{value:.7g}"))(splits["train"])
        np.savez(folder / "data" / f"{name}.npz", **splits)
        tolerance = 0.02 if family == "field-noisy" else 1e-4
        problems.append(
            {"name": name, "family": family, "target": "y", "inputs": list(ranges), "law": law}
            | {"descriptions": {}, "units": {}, "tolerance": tolerance}
        )
    (folder / "problems.json").write_text(json.dumps(problems, indent=1))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
