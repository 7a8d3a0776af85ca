"""Trains for a few steps on ommat's frames, which must be those that LeRobot reads beside it: train.py INPUTS"""

import sys
from pathlib import Path

import ommat.torch
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

CAMERA = "observation.images.top"
folder = Path(sys.argv[1], "dataset")
theirs = LeRobotDataset("local/dataset", root=folder)
ours = ommat.torch.FrameDataset(folder, cameras=[CAMERA])

torch.manual_seed(0)
policy = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(4), torch.nn.Flatten(), torch.nn.Linear(48, 3))
optimiser = torch.optim.Adam(policy.parameters(), lr=0.02)
losses = []
for epoch in range(3):
    ours.set_epoch(epoch)
    losses.append(0.0)
    for batch in torch.utils.data.DataLoader(ours, batch_size=7, num_workers=epoch % 2):
        item = theirs[int(batch["index"][0])]
        assert torch.equal(batch["action"][0], item["action"])
        assert (batch[CAMERA][0] - item[CAMERA]).abs().mean() < 1 / 255
        loss = torch.nn.functional.mse_loss(policy(batch[CAMERA]), batch["action"])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        losses[-1] += loss.item()
assert losses[-1] < losses[0], losses
print(f"beside LeRobot, three epochs took the loss from {losses[0]:.3g} to {losses[-1]:.3g}")
