import json
import subprocess

from reference_cases import SMOLVLM


def test_fast_stays_close_to_f32_on_real_pictures(build, samples, real_models):
    pictures = sorted((samples / "vlm-photos").iterdir())
    assert len(pictures) >= 10
    output = subprocess.run([build / "divergence", SMOLVLM, "low", "q8", *pictures], check=True, stdout=subprocess.PIPE)
    result = json.loads(output.stdout)
    assert result["tokens"] >= 200
    assert 0 < result["mean_kl"] <= 0.0025
