/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Stands in for Criterion, whose assertions work only under its own runner, so
 * that the fuzzers can use the beds of the unit tests.
 */
#ifndef RS_FUZZ_CRITERION_H
#define RS_FUZZ_CRITERION_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/fuzz.h"

#define cr_assert REQUIRE
#define cr_expect REQUIRE
#define cr_log_error(...) fprintf(stderr, __VA_ARGS__)
#define cr_assert_fail(...) REQUIRE(false, __VA_ARGS__)
#define cr_assert_eq(a, b, ...) REQUIRE((a) == (b), __VA_ARGS__)
#define cr_assert_neq(a, b, ...) REQUIRE((a) != (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...) REQUIRE((a) < (b), __VA_ARGS__)
#define cr_assert_leq(a, b, ...) REQUIRE((a) <= (b), __VA_ARGS__)
#define cr_assert_gt(a, b, ...) REQUIRE((a) > (b), __VA_ARGS__)
#define cr_assert_geq(a, b, ...) REQUIRE((a) >= (b), __VA_ARGS__)

#endif
