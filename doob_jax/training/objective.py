"""Turns the per-pixel losses into one number for a micro-batch."""

import dataclasses
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp

from doob_jax import losses
from doob_jax.models.layers import Outputs


@dataclasses.dataclass(frozen=True)
class Objective:
    """The loss. The defaults are DOOBNet's."""

    boundary: str = "attention"  # or "balanced" or "focal"
    alpha: float = 0.0  # weight of boundary pixels; 0 takes the share of the others in the batch
    beta: float = 4.0
    gamma: float = 0.5
    sigma: float = 3.0  # of the smooth L1 on raw angles
    orientation_weight: float = 0.5  # λ
    per: str = "image"  # what the sums are divided by; or "boundary_pixel"

    def __call__(
        self,
        outputs: Outputs,
        batch: Mapping[str, jax.Array],
        total: Callable[[jax.Array], jax.Array] = lambda count: count,
    ) -> tuple[jax.Array, jax.Array]:
        """Returns the boundary term and the weighted orientation term, whose sum is the loss.

        Args:
            outputs: For B images.
            batch: `boundary`, `theta` and `valid`, each [B, H, W]. It may also hold `ignore`,
                for pixels that count for nothing, and from a teacher `length`.
            total: Sums a count over the devices that share the micro-batch, under `pmap`. The
                terms are then this device's share.
        """
        valid, labels = batch["valid"], batch["boundary"].astype(jnp.float32)
        images = total(jnp.sum(valid.any((1, 2)), dtype=jnp.float32))
        valid = valid & ~batch["ignore"] if "ignore" in batch else valid
        positives = total(jnp.sum(labels * valid))
        pixels = jnp.maximum(total(jnp.sum(valid, dtype=jnp.float32)), 1)
        alpha = self.alpha or 1 - positives / pixels
        divisor = {"image": images, "boundary_pixel": jnp.maximum(positives, 100 * images)}[
            self.per
        ]

        known = valid & jnp.isfinite(batch["theta"])
        theta = jnp.where(known, batch["theta"], 0)
        if outputs.orientation.shape[-1] == 1:
            angular = losses.orientation_loss(outputs.orientation[..., 0], theta, sigma=self.sigma)
        else:
            angular = losses.tangent_loss(outputs.orientation, theta, length=batch.get("length", 1))
        return (
            jnp.sum(self._boundary_loss(outputs.logits, labels, alpha) * valid) / divisor,
            jnp.sum(angular * labels * known) * self.orientation_weight / divisor,
        )

    def _boundary_loss(
        self, logits: jax.Array, labels: jax.Array, alpha: jax.Array | float
    ) -> jax.Array:
        if self.boundary == "balanced":
            return losses.balanced_cross_entropy(logits, labels, alpha=alpha)
        if self.boundary == "focal":
            return losses.focal_loss(logits, labels, alpha=alpha, gamma=self.gamma)
        return losses.attention_loss(logits, labels, alpha=alpha, beta=self.beta, gamma=self.gamma)
