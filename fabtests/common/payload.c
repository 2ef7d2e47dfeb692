/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/harness.h"

/* Odd, and with no zero byte: every byte changes from one word to the next. */
#define WORD_STEP UINT64_C(0x9e3779b97f4a7c15)
#define GUARD_SEED UINT64_MAX

const size_t ft_thresholds[] = {
	224,	/* inline, less a header */
	232,	/* inline, less a shorter header */
	256,	/* inline */
	4096,	/* inject, and the lowest eager limit */
	16384,	/* one frame's nominal payload */
	16416,	/* one full frame */
	32768,	/* two frames' nominal payload */
	32856,	/* two full frames */
	49152,	/* the eager limit */
	FT_MIB, /* one READ */
};

uint64_t ft_scramble(uint64_t number)
{
	for (int round = 0; round < 3; round++) {
		number = (number + 1) * WORD_STEP;
		number ^= number >> 29;
	}
	return number;
}

void ft_fill(void *buffer, size_t size, uint64_t seed)
{
	uint64_t word = ft_scramble(seed);
	unsigned char *next = buffer;

	for (; size >= sizeof(word); size -= sizeof(word)) {
		memcpy(next, &word, sizeof(word));
		next += sizeof(word);
		word += WORD_STEP;
	}
	memcpy(next, &word, size);
}

/* Returns the offset of the first wrong byte, or @size if there is none. */
static size_t mismatch(const void *buffer, size_t size, uint64_t seed)
{
	uint64_t found, word = ft_scramble(seed);
	const unsigned char *wanted = (const unsigned char *)&word;
	const unsigned char *bytes = buffer;
	size_t offset;

	for (offset = 0; size - offset >= sizeof(word);
	     offset += sizeof(word)) {
		memcpy(&found, bytes + offset, sizeof(found));
		if (found != word)
			break;
		word += WORD_STEP;
	}
	while (offset < size && bytes[offset] == wanted[offset % sizeof(word)])
		offset++;
	return offset;
}

void ft_verify(const void *buffer, size_t size, uint64_t seed,
	       const char *format, ...)
{
	size_t wrong = mismatch(buffer, size, seed);
	char name[256];

	if (wrong == size)
		return;
	FT_FORMAT(name, format);
	ft_fail("%s: byte %zu of %zu is wrong", name, wrong, size);
}

void ft_guard_set(void *guard)
{
	ft_fill(guard, FT_GUARD_SIZE, GUARD_SEED);
}

bool ft_guard_intact(const void *guard)
{
	return mismatch(guard, FT_GUARD_SIZE, GUARD_SEED) == FT_GUARD_SIZE;
}
