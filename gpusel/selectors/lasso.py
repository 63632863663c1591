from gpusel.core.device import Device
from gpusel.selectors.elastic_net import ElasticNet


class Lasso(ElasticNet):
    """The elastic net with only its L1 penalty."""

    def __init__(
        self,
        k: int | None = None,
        *,
        alpha_ratio: float = 0.05,
        standardize: bool = True,
        max_iter: int = 1000,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(
            k,
            alpha_ratio=alpha_ratio,
            l1_ratio=1.0,
            standardize=standardize,
            max_iter=max_iter,
            device=device,
            random_state=random_state,
        )
