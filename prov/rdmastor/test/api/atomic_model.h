/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What fi_atomic(3) says that each operation does. Every element is widened to
 * one kind of number, so that no arithmetic is in the element's own type.
 */
#ifndef RS_API_ATOMIC_MODEL_H
#define RS_API_ATOMIC_MODEL_H

#include "bed/atomic.h"

#define MODEL_TYPES (FI_UINT128 + 1)
#define MODEL_OPS (FI_MSWAP + 1)

size_t model_size(enum fi_datatype type);
bool model_is_valid(const struct bed_atomic *atomic);

/* Random elements, many of them equal, zero or at the ends of their range. */
void *model_elements(enum fi_datatype type, size_t count);

/* Changes @elements as the operation must change its target. */
void model_apply(const struct bed_atomic *atomic, void *elements);

/* Compares values, since a long double has padding and a NaN many forms. */
void model_check(const struct bed_atomic *atomic, const void *got,
		 const void *expected, const char *what);

#endif
