/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Runs a trial many times, each with one thing from the server damaged. */
#ifndef UTIL_TEST_MUTATE_H
#define UTIL_TEST_MUTATE_H

#include <stdint.h>

/* The trial asserts what must hold either way, and returns the result. */
void mutate(void (*reset)(uint64_t seed), int (*trial)(unsigned int seed));

#endif
