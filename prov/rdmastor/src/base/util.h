/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#ifndef RS_BASE_UTIL_H
#define RS_BASE_UTIL_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define rs_likely(x) __builtin_expect(!!(x), 1)
#define rs_unlikely(x) __builtin_expect(!!(x), 0)

/* An invariant. Other than in debug builds it is compiled, but never run. */
#ifdef RS_DEBUG
#define rs_assert(condition) assert(condition)
#else
#define rs_assert(condition) ((void)(0 && (condition)))
#endif

#define RS_ALWAYS_INLINE static inline __attribute__((always_inline))
/* Keeps a function's registers and stack off its caller's common path. */
#define RS_NEVER_INLINE __attribute__((noinline))
#define RS_COLD __attribute__((cold))
#define RS_CLEANUP(fn) __attribute__((cleanup(fn)))

#define RS_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define rs_container_of(ptr, type, member) \
	((type *)((char *)(ptr)-offsetof(type, member)))

#define RS_KIB ((size_t)1 << 10)
#define RS_MIB ((size_t)1 << 20)

static inline size_t rs_min(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t rs_max(size_t a, size_t b)
{
	return a > b ? a : b;
}

static inline size_t rs_clamp(size_t value, size_t min, size_t max)
{
	return rs_min(rs_max(value, min), max);
}

/* @a - @b, or zero where that would be negative. */
static inline size_t rs_sub_sat(size_t a, size_t b)
{
	return a > b ? a - b : 0;
}

/* @unit is a power of two. */
static inline size_t rs_round_up(size_t value, size_t unit)
{
	return (value + unit - 1) & ~(unit - 1);
}

#endif
