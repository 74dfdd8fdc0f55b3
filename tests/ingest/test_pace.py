"""Step times and throughput."""

from statistics import median

import pytest

from rankscope_schemas.facts.job import Setting, Steps
from tests.reading import facts


def pace(text):
    [steps] = facts(text, Steps)
    rates = {"s": steps.step_times_s, "tokens": steps.tokens_per_s}
    rates |= {"gpu_tokens": steps.tokens_per_gpu_s, "samples": steps.samples_per_s}
    return {name: pytest.approx(list(values), rel=1e-3) for name, values in rates.items() if values}


def stamp(seconds, digits=3):
    whole, fraction = f"{seconds % 60:06.3f}".split(".")
    return f"2026-03-01 10:{int(seconds // 60):02}:{whole}" + (f",{fraction}" if digits else "")


def bar(done, total, elapsed_s, rate, label="", postfix=""):
    clock = f"{int(elapsed_s // 60):02}:{int(elapsed_s % 60):02}"
    return f"\r{label}{100 * done // total:3}%|###  | {done}/{total} [{clock}<09:00, {rate}{postfix}]"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            " iteration 7/ 90 | elapsed time per iteration (ms): 2000.0 | global batch size:  64 | lm loss: 2.0E+00 | actual seqlen:  1000 |",
            {"s": 2, "samples": 32, "tokens": 32000},
        ),
        (
            "Training epoch 0, iteration 7/99 | global_batch_size: 8 | global_step: 7 | reduced_train_loss: 6.2 | train_step_timing in s: 4 | tokens_per_sec_per_gpu: 1.073e+04 | val_loss: 2.8",
            {"s": 4, "samples": 2, "gpu_tokens": 10730},
        ),
        (
            "Epoch 0: :   7%|#  | 7/100 [00:30<06:00, reduced_train_loss=6.2, global_step=6.000, train_step_timing in s=1.250]",
            {"s": 1.25},
        ),
        ("epoch=0/micro_step=7/global_step=7, RunningAvgSamplesPerSec=90.1, CurrSamplesPerSec=120.5, MemAllocated=3GB", {"samples": 120.5}),
        ("step:  7  loss:  3.41  grad_norm:  1.2  memory: 60.10GiB(75.00%)  tps: 5,120  tflops: 301.20  mfu: 30.45%", {"gpu_tokens": 5120}),
        ("Iter 10: Train loss 2.1, Learning Rate 1.000e-05, It/sec 0.500, Tokens/sec 310.250, Trained Tokens 6205", {"s": 2, "tokens": 310.25}),
        ("    10    2.123 ▼    1,234     12.3k", {"tokens": 1234}),
        ("iter 7: loss 3.2, time 120.50ms, mfu 31.00%", {"s": 0.1205}),
        ("step    7/19560 | loss 7.1 | norm 1.2 | lr 6.00e-04 | 300.12 ms | 40.1% bf16 MFU | 170000 tok/s", {"s": 0.30012, "tokens": 170000}),
        ("step 7 | loss: 7.1 | dt: 480.00ms | tok/sec: 1,092,266 | total time: 0.06m", {"s": 0.48, "tokens": 1092266}),
        ("step 7 loss 2.31 step_time 0.78s 12,345 tok/s", {"s": 0.78, "tokens": 12345}),
        ("step 7 loss 2.31 tok/s 900 samples/s 12", {"tokens": 900, "samples": 12}),
        ("step 7 | loss 2.31 | 900 tok/s 12.5 samples/s 250 ms/step", {"s": 0.25, "tokens": 900, "samples": 12.5}),
        ("step=7 step_time_ms=250 throughput=1.5k tokens/s", {"s": 0.25, "tokens": 1500}),
        ("step 7 loss 2.31 time 0.51", {"s": 0.51}),
        ("step 7 loss 2.31 lr 3e-4 time: 0.51s/step", {"s": 0.51}),
        ("step 7 loss 2.31 (0.78s)", {}),
        ("step 7 loss 2.31 data time 0.2 remaining time: 900 time: 10:15:00", {}),
        ('{"step": 7, "loss": 2.3, "step_time": 0.5, "tokens_per_sec": 4000.0}', {"s": 0.5, "tokens": 4000}),
        ("completed step: 7, seconds: 1.5, TFLOP/s/device: 150.1, Tokens/s/device: 5000.5, loss: 9.1", {"s": 1.5, "gpu_tokens": 5000.5}),
        ("Epoch(train) [1][ 50/733]  lr: 1e-03  eta: 1:00:00  time: 0.5120  data_time: 0.0310  loss: 1.2", {"s": 0.512}),
        ("eta: 5:00:00  iter: 39  total_loss: 0.9  time: 0.9000  last_time: 0.2400  data_time: 0.0090", {"s": 0.9}),
        ("Train: 0 [  50/1251 (  4%)]  Loss: 6.9 (6.9)  Time: 0.500s, 2048.00/s  (0.900s, 1137.78/s)  Data: 0.010 (0.300)", {"s": 0.9, "samples": 1137.8}),
        ("Train Epoch: 0 [  4096/900000 (0%)] Data (t): 0.020 Batch (t): 2.000, 2048.00/s, 64.0/s/gpu Loss: 9.1 (9.2)", {"s": 2, "samples": 2048}),
        ("100/100 [======] - 5s 50ms/step - loss: 0.3 - val_loss: 0.4", {"s": 0.05}),
        ("Avg prompt throughput: 9000.0 tokens/s, Avg generation throughput: 812.4 tokens/s, Running: 3 reqs", {"tokens": 812.4}),
        ("Decode batch. #running-req: 3, #token: 90, gen throughput (token/s): 77.50, #queue-req: 0", {"tokens": 77.5}),
        ("validate step: 10  loss:  3.4  memory: 60.10GiB(75.00%)  tps: 19,000", {}),
        ("step 7 loss 2.3 step_time 0.0 tok/s nan samples/s inf", {}),
        ("step 7 loss 2.3 step_time 0,78", {}),
    ],
)  # fmt: skip
def test_one_line(line, expected):
    assert pace(line) == {name: [value] for name, value in expected.items()}


def test_megatron_s_own_figures_outrank_deepspeed_s():
    text = "  seq_length ........ 100\n  encoder_seq_length ........ 7\n" + "".join(
        f"epoch=0/micro_step={n}/global_step={n}, RunningAvgSamplesPerSec=900.0, CurrSamplesPerSec=900.0\n"
        f"steps: {n} loss: 9.1 iter time (s): 0.900 samples/sec: 8.889\n"
        f" iteration {n}/ 2 | elapsed time per iteration (ms): {ms} | global batch size: 8 | lm loss: 9.1E+00 |\n"
        for n, ms in ((1, 4000.0), (2, 1000.0))
    )
    assert pace(text) == {"s": [4, 1], "samples": [2, 8], "tokens": [200, 800]}
    assert [(setting.name, setting.value) for setting in facts(text, Setting)] == [("seq_length", "100")]


def mllog(key, value, step=0):
    return f':::MLLOG {{"time_ms": 1700000000000, "key": "{key}", "value": {value}, "metadata": {{"step": {step}}}}}\n'


@pytest.mark.parametrize(
    ("stats", "step", "expected"),
    [
        ('{"train_step_time": 2.0}', 5, {"s": [2], "samples": [4], "tokens": [400]}),
        ('{"throughput": 3.5}', 384, {"samples": [3.5]}),
        ('{"throughput": 350.0}', 2400, {"tokens": [350]}),
        ('{"validation_step_timing": 9.0}', 5, {}),
    ],
)
def test_mlperf(stats, step, expected):
    sizes = mllog("global_batch_size", 8) + mllog("max_sequence_length", 100)
    assert pace(sizes + mllog("tracked_stats", stats, step)) == expected


@pytest.mark.parametrize("counter", ["step {n}", "Epoch: [0][{n}/9]", "epoch 0.{n}"])
def test_a_step_counts_once_however_many_ranks_print_it(counter):
    text = "".join(
        f"[rank{rank}]: {counter.format(n=n)} loss 2.{rank} step_time {seconds}\n"
        for n, seconds in ((1, 9), (2, 1), (3, 2))
        for rank in range(4)
    )
    assert pace(text) == {"s": [9, 1, 2]}


def test_a_long_series_keeps_its_first_time_and_its_order():
    [steps] = facts("".join(f"step {n:,} loss 2.0 step_time {n}\n" for n in range(1, 3001)), Steps)
    assert (steps.last_step, steps.step_times_s[0]) == (3000, 1)
    assert steps.step_times_s == tuple(sorted(steps.step_times_s))
    assert steps.step_times_s[-1] > 2990


def test_a_rate_on_a_line_of_its_own_is_no_step():
    text = "step 1 loss 2.0\nthroughput: 900 tokens/s\neval throughput: 5000 tokens/s\n"
    assert pace(text) == {"tokens": [900]}
    assert facts(text, Steps)[0].count == 1


def test_the_engines_of_a_server_are_added_up():
    text = "".join(
        f"Engine 00{engine}: Avg prompt throughput: 5.0 tokens/s, Avg generation throughput: {rate} tokens/s\n"
        for engine, rate in ((0, 100), (1, 150), (0, 200), (1, 210))
    )
    assert pace(text) == {"tokens": [250, 410]}


@pytest.mark.parametrize(
    ("seconds", "digits", "expected"),
    [
        ([0.1, 9.1, 14.1, 19.1], 3, [0.9, 0.5, 0.5]),
        ([0, 1, 3, 4], 0, []),
        ([0, 12, 24, 36, 48], 0, [1.2, 1.2]),
        ([0.100, 0.101, 0.101, 40.300, 40.301, 40.302], 3, []),
        ([0, 0, 0, 40, 40, 40], 0, []),
    ],
    ids=["fine", "coarse", "coarse but long", "flushed", "flushed and coarse"],
)
def test_times_from_stamps(seconds, digits, expected):
    text = "".join(f"{stamp(at, digits)} step {10 * n} loss 2.0\n" for n, at in enumerate(seconds))
    assert pace(text).get("s", []) == expected


def test_the_program_s_stamp_outranks_a_collector_s():
    text = "".join(f"2026-03-01T11:00:00.00000{n}Z {stamp(2.5 * n)} step {n} loss 2.0\n" for n in range(3))
    assert pace(text) == {"s": [2.5, 2.5]}


@pytest.mark.parametrize("position", ["epoch {n} | iter {n}0/136", "Train Epoch: 1 [{n}40/60000 (1%)]"])
def test_stamps_give_no_time_where_the_counter_does_not_count_all_steps(position):
    assert pace("".join(f"{stamp(30.5 * n)} {position.format(n=n)} loss 2.0\n" for n in range(1, 4))) == {}


@pytest.mark.parametrize("figure", ["time: {total}", "elapsed {total}s", "train_time:{total}s step_avg:9.00s"])
def test_a_running_total_is_no_step_time(figure):
    text = "".join(f"step {10 * n} loss 2.0 {figure.format(total=5.0 * n + 0.5)}\n" for n in range(1, 4))
    assert pace(text) == {"s": [0.5, 0.5]}


def test_stamps_overrule_a_time_that_spans_the_log_interval():
    assert pace("".join(f"{stamp(5.1 * n)} step {10 * n} loss 2.0 time: 5.1\n" for n in range(3))) == {"s": [0.51] * 2}


@pytest.mark.parametrize("evaluated", [3, 500])
def test_hugging_face_with_unlabelled_evaluation_bars(evaluated):
    evaluation = "\n" + "".join(bar(n, evaluated, 0.1 * n, "25.00it/s") for n in (1, 2, 3)) + "\n"
    text = bar(1, 4, 9, "9.00s/it") + bar(2, 4, 11, "2.00s/it") + "{'loss': 1.9, 'epoch': 0.5}\n" + evaluation
    text += bar(3, 4, 14, "2.10s/it") + bar(4, 4, 16, "2.00s/it") + bar(4, 4, 16, "4.00s/it")
    text += "{'train_runtime': 16.0, 'train_samples_per_second': 8.0, 'train_steps_per_second': 0.25, 'train_loss': 1.8, 'epoch': 1.0}\n"
    series = facts(text + evaluation, Steps)
    assert [seconds for steps in series for seconds in steps.step_times_s] == [9, 2, 2.1, 2]
    assert [rate for steps in series for rate in steps.samples_per_s] == [8]


def test_hugging_face_s_summary_stands_in_for_a_missing_bar():
    summary = "{'train_runtime': '16', 'train_samples_per_second': '8', 'train_steps_per_second': '0.25', 'train_loss': '1.8', 'epoch': '1'}"
    evaluation = "{'eval_loss': 1.7, 'eval_samples_per_second': 90.0, 'eval_steps_per_second': 11.0, 'epoch': 1.0}"
    assert pace(f"{summary}\n{evaluation}\n") == {"s": [4], "samples": [8]}


def test_each_of_lightning_s_epochs_has_its_times():
    text = "".join(
        "".join(bar(n, 4, n, rate, f"Epoch {epoch}: ", ", train_loss=0.4") for n in range(5))
        + bar(9, 20, 1, "50.00it/s", "Validation DataLoader 0: ")
        for epoch, rate in enumerate(("1.00it/s", "2.00it/s"))
    )
    assert [steps.step_times_s for steps in facts(text, Steps)] == [(1,) * 4, (0.5,) * 4]


def test_a_bar_s_clock_overrules_its_mean_since_a_slow_start():
    text = "".join(bar(n, 100, 90 + n, f"{(90 + n) / n:.2f}s/it", "Epoch 0: ") for n in range(1, 101))
    assert median(facts(text, Steps)[0].step_times_s) == 1


def test_nemo_s_batch_is_the_model_s_and_not_the_validation_set_s():
    settings = "model:\n  global_batch_size: 8\n  validation_ds:\n    global_batch_size: 64\n"
    assert pace(settings + bar(1, 9, 2, "train_step_timing in s=2.000", "Epoch 0: ")) == {"s": [2], "samples": [4]}


def test_lines_that_differ_only_in_digits_each_give_their_own_figures():
    printed = [(8, "0.50", "2000"), (9, "0.25", "0000"), (10, "12.5", "80"), (11, "0.40", "2500"), (12, "0.80", "1250")]
    log = "".join(f"étape: step {step} | loss 2.1 | dt {dt}s | {rate} tok/s\n" for step, dt, rate in printed)

    assert pace(log) == {"s": [0.5, 0.25, 12.5, 0.4, 0.8], "tokens": [2000, 80, 2500, 1250]}
