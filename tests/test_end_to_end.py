"""The whole job in seconds: real Llamas are trained, and a law is fitted to them."""

import sweep_tool


def test_a_small_sweep_trains_and_ends_with_a_law_that_predicts_a_longer_run(project):
    project.write(
        "sweep.yaml",
        """
        trainer: torch_llama
        params: {model: 7k, lr: 0.02, batch_size: 16, seq_len: 32}
        grid: {steps: [10, 20, 40, 80, 160]}
        derive: {n_params: model.n_params, tokens: 512 * steps}
        metric: val_loss
        fit: power
        """,
    )
    assert "power: E + A / C^alpha" in project.launch().stdout
    runs = sweep_tool.results(project.file)
    assert runs.val_loss.is_monotonic_decreasing

    law = sweep_tool.fit(project.file)
    (longer,) = sweep_tool.launch(project.file, ["steps=400"]).itertuples()
    (found,) = law.predict(longer.n_params, longer.tokens).itertuples()
    assert found.low < longer.val_loss < found.high
    assert abs(found.loss - longer.val_loss) < runs.val_loss.min() - longer.val_loss  # nearer than the last run
