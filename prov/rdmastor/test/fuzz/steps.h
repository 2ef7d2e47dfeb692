/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An input as a list of steps. Random bytes would hardly get past a protocol's
 * first check. So a real peer or a fake server makes sound messages, and the
 * steps say what to do and what to damage. They need no seeds.
 *
 * A program that uses this file gets a mutator that keeps the steps whole.
 */
#ifndef RS_FUZZ_STEPS_H
#define RS_FUZZ_STEPS_H

#include "fuzz/fuzz.h"

#define MAX_STEPS 48

/* Any values will do. What the first two mean is up to each fuzzer. */
struct step {
	uint8_t action;
	uint8_t which;
	uint16_t how;
	uint32_t at;
	uint64_t value;
};

extern struct input {
	/* From the first step: the seed, and what choose() picks. */
	uint32_t seed;
	uint64_t choices;
	size_t count;
	struct step steps[MAX_STEPS];
} input;

void input_load(const uint8_t *data, size_t size);

/* Takes a number from 0 to @bound - 1 out of *@bits. */
static inline unsigned int take(uint64_t *bits, unsigned int bound)
{
	unsigned int number = (unsigned int)(*bits % bound);

	*bits /= bound;
	return number;
}

#define TAKE_FROM(bits, array) \
	(array)[take(bits, sizeof(array) / sizeof(*(array)))]

static inline unsigned int choose(unsigned int bound)
{
	return take(&input.choices, bound);
}

#define CHOOSE_FROM(array) TAKE_FROM(&input.choices, array)

/* Changes some bytes, or the length, which stays within @room. */
void step_damage(const struct step *step, void *bytes, size_t *len,
		 size_t room);

/*
 * Applies the steps that are for message @number, of the first @messages.
 * Returns whether there was any.
 */
bool damage_nth(unsigned int number, unsigned int messages, void *bytes,
		size_t *len, size_t room);

#endif
