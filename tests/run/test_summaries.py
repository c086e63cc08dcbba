"""Results that are not a metric's last value, and metrics from CSV files."""

import pytest

import sweep_tool
from sweep_tool.run.metrics.logger_files import LoggerFiles, csv_rows

PRINTS = """
trainer:
  command: [sh, -c, 'for row in "1 3" "2 1" "3 2" "900 $0"; do echo "$row"; done', "${end}"]
  args: {}
  metrics: {patterns: ['(?P<step>\\d+) (?P<val>\\S+)']}
grid: {end: [4, nan]}
"""


def test_each_sweep_has_its_own_summary_of_a_run_that_they_share(project):
    project.write("sweep.yaml", PRINTS + "metric: {name: val, summary: min}")
    project.launch()
    good, diverged = project.rows()
    assert (good["val"], good["val_step"], good["val.last"], good["caveat"]) == (1, 2, 4, "")
    assert diverged["state"] == "diverged"
    other = project.write("other.yaml", PRINTS + "metric: val")
    assert sweep_tool.results(other).val[0] == 4 == sweep_tool.results(other, ["metric.summary=max"]).val[0]
    assert list(sweep_tool.curves(project.file, where="end == 4").val) == [3, 1, 2, 4]


@pytest.mark.slow
def test_wandbs_summary_and_define_metric_count(project):
    project.write(
        "train.py",
        """
        import wandb
        run = wandb.init()
        wandb.define_metric("val_loss", summary="min")
        run.define_metric("acc/*", summary="max,mean")
        for value in [3.0, 1.5, 3.0]:
            run.log({"val_loss": value, "acc/top": 1 / value})
        run.summary["final"] = 7
        wandb.summary.update({"nested": {"a": 8}})
        run.finish()
        """,
    )
    project.write("sweep.yaml", "program: train.py\nmethod: grid\nmetric: {name: final}\nparameters: {a: {value: 1}}")
    project.launch()
    (row,) = project.rows()
    assert (row["final"], row["nested.a"], row["val_loss"], row["val_loss.min"]) == (7, 8, 1.5, 1.5)
    assert (row["acc/top"], row["acc/top.max"], row["acc/top.mean"]) == pytest.approx((1 / 3, 2 / 3, 4 / 9))
    assert project.rows("metric={name:val_loss,summary:last}")[0]["val_loss"] == 3


def test_a_csv_file_is_followed_through_a_torn_line_and_a_rewrite(tmp_path):
    path, files = tmp_path / "metrics.csv", LoggerFiles(csv_rows, since=0)

    def after(text, final=False):
        path.write_text(text)
        return [row for _, row in files.read([str(path)], final=final)]

    assert after("step,loss\r\n1,3.5\r\n2,2") == [{"step": 1, "loss": 3.5}]
    assert after("loss,step,val\n") == []
    assert after("loss,step,val\n3.5,1,\n2.5,2,\n,2,4\n") == [{"step": 2, "loss": 2.5}, {"step": 2, "val": 4}]
    assert after("loss,step,val\n3.5,1,\n2.5,2,\n,2,4\n1,3,x", final=True) == [{"step": 3, "loss": 1}]
    assert list(LoggerFiles(csv_rows, since=path.stat().st_mtime + 9).read([str(path)], final=True)) == []


def test_a_run_reads_its_loggers_file_at_a_relative_path(project):
    project.write("rows.csv", "epoch,iter,val_loss\n0,9,\n0,19,2.8\n")
    project.write(
        "sweep.yaml",
        """
        trainer:
          command: [sh, -c, mkdir -p new/version_0; cp rows.csv new/version_0/metrics.csv]
          metrics: {csv: "new/*/metrics.csv", rename: {iter: step}}
        metric: val_loss
        """,
    )
    project.launch()
    assert (project.rows()[0]["val_loss"], project.rows()[0]["val_loss_step"]) == (2.8, 19)
    assert len(project.json("metrics", "rows.csv")["rows"]) == 2
