/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "api/atomic_model.h"

#include <math.h>
#include <string.h>

typedef unsigned __int128 wide;

#define TOP_BIT ((wide)1 << 127)

enum kind {
	SIGNED,
	UNSIGNED,
	REAL,
	COMPLEX
};

static const struct type {
	enum kind kind;
	size_t size;
} types[MODEL_TYPES] = {
	[FI_INT8] = { SIGNED, 1 },
	[FI_UINT8] = { UNSIGNED, 1 },
	[FI_INT16] = { SIGNED, 2 },
	[FI_UINT16] = { UNSIGNED, 2 },
	[FI_INT32] = { SIGNED, 4 },
	[FI_UINT32] = { UNSIGNED, 4 },
	[FI_INT64] = { SIGNED, 8 },
	[FI_UINT64] = { UNSIGNED, 8 },
	[FI_INT128] = { SIGNED, 16 },
	[FI_UINT128] = { UNSIGNED, 16 },
	[FI_FLOAT] = { REAL, sizeof(float) },
	[FI_DOUBLE] = { REAL, sizeof(double) },
	[FI_LONG_DOUBLE] = { REAL, sizeof(long double) },
	[FI_FLOAT_COMPLEX] = { COMPLEX, 2 * sizeof(float) },
	[FI_DOUBLE_COMPLEX] = { COMPLEX, 2 * sizeof(double) },
	[FI_LONG_DOUBLE_COMPLEX] = { COMPLEX, 2 * sizeof(long double) },
};

/* An integer has only bits, with none above its width; the others have none. */
struct number {
	wide bits;
	long double re, im;
};

size_t model_size(enum fi_datatype type)
{
	return types[type].size;
}

static bool is_one_of(enum fi_op op, uint32_t ops)
{
	return ops >> op & 1;
}

bool model_is_valid(const struct bed_atomic *atomic)
{
	const uint32_t bitwise = 1 << FI_BOR | 1 << FI_BAND | 1 << FI_BXOR |
				 1 << FI_MSWAP;
	const uint32_t ordering = 1 << FI_MIN | 1 << FI_MAX | 1 << FI_CSWAP_LE |
				  1 << FI_CSWAP_LT | 1 << FI_CSWAP_GE |
				  1 << FI_CSWAP_GT;
	enum fi_op op = atomic->op;

	if (atomic->type >= MODEL_TYPES || op >= MODEL_OPS ||
	    (op >= FI_CSWAP) != (atomic->family == BED_COMPARE) ||
	    (op == FI_ATOMIC_READ && atomic->family == BED_BASE))
		return false;
	if (types[atomic->type].kind == COMPLEX)
		return !is_one_of(op, bitwise | ordering);
	return types[atomic->type].kind != REAL || !is_one_of(op, bitwise);
}

static long double load_real(const void *from, size_t size)
{
	if (size == sizeof(float))
		return *(const float *)from;
	if (size == sizeof(double))
		return *(const double *)from;
	return *(const long double *)from;
}

static void store_real(void *to, size_t size, long double value)
{
	if (size == sizeof(float))
		*(float *)to = (float)value;
	else if (size == sizeof(double))
		*(double *)to = (double)value;
	else
		*(long double *)to = value;
}

/* Where the low @size bytes of a wide integer are. */
static char *low_bytes(wide *bits, size_t size)
{
	return (char *)bits + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ?
				       sizeof(*bits) - size :
				       0);
}

static struct number load(const struct type *type, const void *array, size_t i)
{
	const char *from = (const char *)array + i * type->size;
	size_t part = type->kind == COMPLEX ? type->size / 2 : type->size;
	struct number number = { 0 };

	if (type->kind < REAL)
		memcpy(low_bytes(&number.bits, part), from, part);
	else
		number.re = load_real(from, part);
	if (type->kind == COMPLEX)
		number.im = load_real(from + part, part);
	return number;
}

static void store(const struct type *type, void *array, size_t i,
		  struct number number)
{
	char *to = (char *)array + i * type->size;
	size_t part = type->kind == COMPLEX ? type->size / 2 : type->size;

	if (type->kind < REAL)
		memcpy(to, low_bytes(&number.bits, part), part);
	else
		store_real(to, part, number.re);
	if (type->kind == COMPLEX)
		store_real(to + part, part, number.im);
}

static wide random_bits(size_t size)
{
	const wide top = (wide)1 << (8 * size - 1);
	const wide edges[] = { 0, 0, 1, top - 1, top, ~(wide)0 };
	wide bits = 0;

	if (world_random(4))
		return edges[world_random(BED_COUNT(edges))];
	for (size_t i = 0; i < size; i++)
		bits = bits << 8 | world_random(256);
	return bits;
}

/* Sums and products of these are exact in a float. */
static long double random_real(enum kind kind)
{
	static const long double values[] = { 0,   -0.0L, 1,	    -1.5L,
					      NAN, NAN,	  INFINITY, -INFINITY };

	/* C has rules of its own for complex numbers that are not finite. */
	if (world_random(4))
		return values[world_random(kind == REAL ? 8 : 4)];
	return ((long double)world_random(512) - 256) / 8;
}

void *model_elements(enum fi_datatype datatype, size_t count)
{
	const struct type *type = &types[datatype];
	void *array = bed_zeros(count * type->size);

	for (size_t i = 0; i < count; i++) {
		struct number number = { 0 };

		if (type->kind < REAL)
			number.bits = random_bits(type->size);
		else
			number.re = random_real(type->kind);
		if (type->kind == COMPLEX && world_random(2))
			number.im = random_real(type->kind);
		store(type, array, i, number);
	}
	return array;
}

static bool equal(struct number x, struct number y)
{
	return x.bits == y.bits && x.re == y.re && x.im == y.im;
}

static bool less(const struct type *type, struct number x, struct number y)
{
	wide sign = type->kind == SIGNED ? TOP_BIT >> (128 - 8 * type->size) :
					   0;

	return (x.bits ^ sign) < (y.bits ^ sign) || x.re < y.re;
}

static bool is_true(struct number x)
{
	return !equal(x, (struct number){ 0 });
}

static struct number truth(bool value)
{
	return (struct number){ .bits = value, .re = value };
}

static bool swaps(const struct type *type, enum fi_op op, struct number target,
		  struct number operand, struct number compare)
{
	switch (op) {
	case FI_MIN:
		return less(type, operand, target);
	case FI_MAX:
		return less(type, target, operand);
	case FI_CSWAP:
		return equal(compare, target);
	case FI_CSWAP_NE:
		return !equal(compare, target);
	case FI_CSWAP_LE:
		return less(type, compare, target) || equal(compare, target);
	case FI_CSWAP_LT:
		return less(type, compare, target);
	case FI_CSWAP_GE:
		return less(type, target, compare) || equal(compare, target);
	case FI_CSWAP_GT:
		return less(type, target, compare);
	default:
		return op == FI_ATOMIC_WRITE;
	}
}

static struct number combine(const struct type *type, enum fi_op op,
			     struct number x, struct number y,
			     struct number compare)
{
	switch (op) {
	case FI_SUM:
		return (struct number){ x.bits + y.bits, x.re + y.re,
					x.im + y.im };
	case FI_PROD:
		return (struct number){ x.bits * y.bits,
					x.re * y.re - x.im * y.im,
					x.re * y.im + x.im * y.re };
	case FI_LOR:
		return truth(is_true(x) || is_true(y));
	case FI_LAND:
		return truth(is_true(x) && is_true(y));
	case FI_LXOR:
		return truth(is_true(x) != is_true(y));
	case FI_BOR:
		return (struct number){ .bits = x.bits | y.bits };
	case FI_BAND:
		return (struct number){ .bits = x.bits & y.bits };
	case FI_BXOR:
		return (struct number){ .bits = x.bits ^ y.bits };
	case FI_MSWAP:
		return (struct number){ .bits = (y.bits & compare.bits) |
						(x.bits & ~compare.bits) };
	default:
		return swaps(type, op, x, y, compare) ? y : x;
	}
}

void model_apply(const struct bed_atomic *atomic, void *elements)
{
	const struct type *type = &types[atomic->type];

	for (size_t i = 0; atomic->op != FI_ATOMIC_READ && i < atomic->count;
	     i++) {
		struct number compare = { 0 };

		if (atomic->family == BED_COMPARE)
			compare = load(type, atomic->compare, i);
		store(type, elements, i,
		      combine(type, atomic->op, load(type, elements, i),
			      load(type, atomic->operand, i), compare));
	}
}

void model_check(const struct bed_atomic *atomic, const void *got,
		 const void *expected, const char *what)
{
	const struct type *type = &types[atomic->type];

	for (size_t i = 0; i < atomic->count; i++) {
		struct number x = load(type, got, i);
		struct number y = load(type, expected, i);

		if (!equal(x, y) && !(isnan(x.re) && isnan(y.re)))
			cr_assert_fail(
				"family %d, type %d, operation %d: element %zu of %s is %#lx %Lg%+Lgi instead of %#lx %Lg%+Lgi",
				atomic->family, atomic->type, atomic->op, i,
				what, (uint64_t)x.bits, x.re, x.im,
				(uint64_t)y.bits, y.re, y.im);
	}
}
