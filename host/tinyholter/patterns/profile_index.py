"""Exact nearest-neighbour search over millions of profiles."""

import numpy as np
from numpy.typing import NDArray

from tinyholter.patterns.profile import (
    ENCODING_OFFSET,
    MAX_FEATURE_WEIGHT,
    PROFILE_FEATURES,
    SIMILARITY_SMOOTHING,
)

_CHUNK_SIZE = 1 << 16  # profiles; sized so that the accumulators fit in the CPU cache
_FEATURES_PER_SUM = 255 // MAX_FEATURE_WEIGHT


def _decode_profiles(profiles: str) -> NDArray[np.uint8]:
    return np.frombuffer(profiles.encode(), np.uint8).reshape(-1, len(PROFILE_FEATURES)) - np.uint8(
        ENCODING_OFFSET
    )


class ProfileIndex:
    """Profiles in column-major order, so that a search reads only the query's nonzero features."""

    def __init__(self, profiles: str) -> None:
        rows = _decode_profiles(profiles)
        self._chunks = [
            rows[start : start + _CHUNK_SIZE].T.copy() for start in range(0, len(rows), _CHUNK_SIZE)
        ]
        self._weights = [chunk.sum(axis=0, dtype=np.uint16) for chunk in self._chunks]

    def find_nearest(self, query: str, top: int) -> list[tuple[int, float]]:
        """Return the index and the distance, from 0 to 1, of the `top` nearest to `query`.

        Ties are ordered by index.
        """
        query_values = _decode_profiles(query)[0]
        features = np.flatnonzero(query_values)
        groups = [
            features[start : start + _FEATURES_PER_SUM]
            for start in range(0, len(features), _FEATURES_PER_SUM)
        ]
        query_rows = np.repeat(
            query_values[:, None], len(self._weights[0]) if self._weights else 0, axis=1
        )
        query_weight = np.uint16(query_values.sum() + 2 * SIMILARITY_SMOOTHING)
        indices, similarities = np.zeros(0, np.intp), np.zeros(0, np.float32)
        for chunk_index, (chunk, weights) in enumerate(
            zip(self._chunks, self._weights, strict=True)
        ):
            size = len(weights)
            intersection = np.full(size, SIMILARITY_SMOOTHING, np.uint16)
            for first, *others in groups:
                partial_sum = np.minimum(chunk[first], query_rows[first, :size])
                for feature in others:
                    partial_sum += np.minimum(chunk[feature], query_rows[feature, :size])
                intersection += partial_sum
            chunk_similarities = np.divide(
                intersection, weights + query_weight - intersection, dtype=np.float32
            )
            if len(similarities) == top:
                candidates = np.flatnonzero(chunk_similarities > similarities[-1])
            else:
                candidates = np.flatnonzero(
                    chunk_similarities
                    >= np.partition(chunk_similarities, -min(top, size))[-min(top, size)]
                )
            indices = np.append(indices, candidates + chunk_index * _CHUNK_SIZE)
            similarities = np.append(similarities, chunk_similarities[candidates])
            best = np.argsort(-similarities, kind="stable")[:top]
            indices, similarities = indices[best], similarities[best]
        return list(zip(indices.tolist(), (1 - similarities).tolist(), strict=True))
