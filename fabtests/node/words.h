/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Payloads of whole words, which follow from the first. ft_fill() and
 * ft_verify() take a word at a time, and would outweigh the copy being timed.
 */
#ifndef FT_NODE_WORDS_H
#define FT_NODE_WORDS_H

#include "common/harness.h"

#define WORD_STEP UINT64_C(0x9e3779b97f4a7c15)

#ifdef __x86_64__
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

typedef uint64_t words __attribute__((vector_size(32), aligned(8), may_alias));
#define LANES (sizeof(words) / sizeof(uint64_t))

VECTORISED static void fill_words(uint64_t *word, size_t count, uint64_t first)
{
	words next = (words){ 0, 1, 2, 3 } * WORD_STEP + first;
	size_t i = 0;

#pragma GCC unroll 4
	for (; i + LANES <= count; i += LANES, next += LANES * WORD_STEP)
		*(words *)&word[i] = next;
	for (; i < count; i++)
		word[i] = first + i * WORD_STEP;
}

VECTORISED static bool words_match(const uint64_t *word, size_t count,
				   uint64_t first)
{
	words next = (words){ 0, 1, 2, 3 } * WORD_STEP + first, wrong = { 0 };
	uint64_t rest = 0;
	size_t i = 0;

#pragma GCC unroll 4
	for (; i + LANES <= count; i += LANES, next += LANES * WORD_STEP)
		wrong |= *(const words *)&word[i] ^ next;
	for (; i < count; i++)
		rest |= word[i] ^ (first + i * WORD_STEP);
	return !(wrong[0] | wrong[1] | wrong[2] | wrong[3] | rest);
}

#endif
