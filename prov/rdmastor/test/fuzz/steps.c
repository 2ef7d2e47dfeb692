/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "fuzz/steps.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HEAD 64

struct input input;

static size_t load(struct step steps[MAX_STEPS], const uint8_t *data,
		   size_t size)
{
	size_t count = MIN(size / sizeof(*steps), MAX_STEPS);

	if (count)
		memcpy(steps, data, count * sizeof(*steps));
	return count;
}

void input_load(const uint8_t *data, size_t size)
{
	struct step first = { 0 };
	size_t skipped = MIN(size, sizeof(first));

	if (size)
		memcpy(&first, data, skipped);
	input.seed = first.at;
	input.choices = first.value;
	input.count = load(input.steps, data + skipped, size - skipped);
}

/* Damage */

/* Most of an NVMe structure is zeros that nothing reads. */
static size_t near_nonzero(const uint8_t *bytes, size_t len, uint32_t at)
{
	size_t count = 0, offset = 0;

	for (size_t i = 0; i < len; i++)
		count += !!bytes[i];
	for (size_t left = count ? at / 8 % count + 1 : 0; left; offset++)
		left -= !!bytes[offset];
	return (offset + len + at % 8 - MIN(len, 4)) % len;
}

static size_t place(uint64_t *how, const uint8_t *bytes, size_t len,
		    uint32_t at)
{
	switch (take(how, 4)) {
	case 0:
		return at % len;
	case 1:
		return at % MIN(len, HEAD);
	case 2:
		return len - 1 - at % MIN(len, HEAD);
	default:
		return near_nonzero(bytes, len, at);
	}
}

static uint64_t changed(uint64_t *how, uint64_t old, uint64_t value,
			size_t width)
{
	switch (take(how, 4)) {
	case 0:
		return old ^ UINT64_C(1) << value % (8 * width);
	case 1:
		return old + value % 17 - 8;
	default:
		return value;
	}
}

static void change_number(uint64_t *how, uint8_t *bytes, size_t len, size_t at,
			  uint64_t value)
{
	const size_t width = (size_t)1 << take(how, 4);
	const size_t flip = take(how, 2) ? width - 1 : 0;
	uint64_t number = 0;

	at -= at % MIN(width, 4);
	if (at + width > len)
		return;
	for (size_t i = 0; i < width; i++)
		number |= (uint64_t)bytes[at + (i ^ flip)] << 8 * i;
	number = changed(how, number, value, width);
	for (size_t i = 0; i < width; i++)
		bytes[at + (i ^ flip)] = (uint8_t)(number >> 8 * i);
}

/* Returns its length, which is whole words. */
static size_t insert_run(uint8_t *bytes, size_t *len, size_t room, size_t at,
			 uint64_t value)
{
	size_t count = MIN((value >> 8) % 2048, room - *len) / 4 * 4;

	memmove(bytes + at + count, bytes + at, *len - at);
	memset(bytes + at, (uint8_t)value, count);
	*len += count;
	return count;
}

/* As for a string of XDR: the word at @at counts the bytes that follow it. */
static void lengthen(uint8_t *bytes, size_t *len, size_t room, size_t at,
		     uint64_t value)
{
	uint32_t count;

	at -= at % sizeof(count);
	if (at + sizeof(count) > *len)
		return;
	memcpy(&count, bytes + at, sizeof(count));
	count = htobe32(be32toh(count) + insert_run(bytes, len, room,
						    at + sizeof(count), value));
	memcpy(bytes + at, &count, sizeof(count));
}

void step_damage(const struct step *step, void *bytes, size_t *len, size_t room)
{
	uint64_t how = step->how, value = step->value;
	size_t at, count;
	uint8_t *start;

	if (!*len)
		return;
	at = place(&how, bytes, *len, step->at);
	start = (uint8_t *)bytes + at;
	switch (take(&how, 16)) {
	case 0:
		*len = at;
		break;
	case 1:
		insert_run(bytes, len, room, at, value);
		break;
	case 2:
		count = MIN(value % HEAD, *len - at);
		memmove(start, start + count, *len - at - count);
		*len -= count;
		break;
	case 3:
		memset(start, (uint8_t)value,
		       MIN((value >> 8) % 8192, *len - at));
		break;
	case 4:
	case 5:
		lengthen(bytes, len, room, at, value);
		break;
	default:
		change_number(&how, bytes, *len, at, value);
	}
}

bool damage_nth(unsigned int number, unsigned int messages, void *bytes,
		size_t *len, size_t room)
{
	bool any = false;

	for (size_t i = 0; i < input.count; i++) {
		if (input.steps[i].which % messages == number) {
			step_damage(&input.steps[i], bytes, len, room);
			any = true;
		}
	}
	return any;
}

/* Mutation */

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room,
			       unsigned int seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size,
				 const uint8_t *second, size_t second_size,
				 uint8_t *out, size_t room, unsigned int seed);

static size_t below(unsigned int *seed, size_t bound)
{
	return (size_t)rand_r(seed) % bound;
}

static uint64_t any_bits(unsigned int *seed)
{
	uint64_t bits = 0;

	for (int i = 0; i < 4; i++)
		bits = bits << 16 | below(seed, 1 << 16);
	return bits;
}

/* Limits are small numbers, or close to a power of two. */
static uint64_t any_value(unsigned int *seed)
{
	switch (below(seed, 4)) {
	case 0:
		return below(seed, 16);
	case 1:
		return (UINT64_C(2) << below(seed, 64)) + below(seed, 3) - 1;
	default:
		return any_bits(seed) >> below(seed, 2) * below(seed, 64);
	}
}

static struct step any_step(unsigned int *seed)
{
	uint64_t bits = any_bits(seed);

	return (struct step){ (uint8_t)bits, (uint8_t)(bits >> 8),
			      (uint16_t)(bits >> 16), (uint32_t)(bits >> 32),
			      any_value(seed) };
}

static void change_field(struct step *step, unsigned int *seed)
{
	const struct step other = any_step(seed);

	switch (below(seed, 4)) {
	case 0:
		step->which = other.which;
		break;
	case 1:
		step->how = other.how;
		break;
	case 2:
		step->at = other.at;
		break;
	default:
		step->value = other.value;
	}
}

static size_t insert(struct step *steps, size_t count, struct step step,
		     unsigned int *seed)
{
	size_t at = count ? 1 + below(seed, count) : 0;

	if (count == MAX_STEPS)
		return count;
	memmove(&steps[at + 1], &steps[at], (count - at) * sizeof(step));
	steps[at] = step;
	return count + 1;
}

static size_t store(uint8_t *data, size_t room, const struct step *steps,
		    size_t count)
{
	size_t size = MIN(count * sizeof(*steps), room);

	memcpy(data, steps, size);
	return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room,
			       unsigned int seed)
{
	struct step steps[MAX_STEPS];
	size_t count = load(steps, data, size), at;

	if (!count)
		count = insert(steps, count, any_step(&seed), &seed);
	at = below(&seed, count);
	switch (below(&seed, 8)) {
	case 0:
		steps[0].value = any_bits(&seed);
		break;
	case 1:
		count = insert(steps, count, steps[at], &seed);
		break;
	case 2:
	case 3:
		/* Now and then enough for a whole exchange. */
		for (size_t more = below(&seed, 8) ? 1 : 12; more; more--)
			count = insert(steps, count, any_step(&seed), &seed);
		break;
	case 4:
		if (at)
			memmove(&steps[at], &steps[at + 1],
				(--count - at) * sizeof(*steps));
		break;
	case 5:
		/* It knows the numbers that the parser has compared with. */
		LLVMFuzzerMutate((uint8_t *)&steps[at], sizeof(*steps),
				 sizeof(*steps));
		break;
	default:
		change_field(&steps[at], &seed);
	}
	return store(data, room, steps, count);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size,
				 const uint8_t *second, size_t second_size,
				 uint8_t *out, size_t room, unsigned int seed)
{
	struct step steps[2 * MAX_STEPS];
	size_t head = load(steps, first, first_size), skipped, tail;

	head -= head ? below(&seed, head) : 0;
	skipped = below(&seed, second_size / sizeof(*steps) + 1) *
		  sizeof(*steps);
	tail = load(&steps[head], second + skipped, second_size - skipped);
	return store(out, room, steps, MIN(head + tail, MAX_STEPS));
}
