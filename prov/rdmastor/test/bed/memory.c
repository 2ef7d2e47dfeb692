/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Buffers that last for one test, and the patterns in them. */
#include <stdlib.h>
#include <string.h>

#include "bed/internal.h"

static struct bed_list allocations, mappings;

void bed_list_add(struct bed_list *list, void *item)
{
	if (list->count == list->capacity) {
		list->capacity = 2 * list->capacity + 16;
		list->items = reallocarray(list->items, list->capacity,
					   sizeof(*list->items));
		cr_assert(list->items);
	}
	list->items[list->count++] = item;
}

void bed_list_clear(struct bed_list *list)
{
	free(list->items);
	*list = (struct bed_list){ 0 };
}

/* Each is an allocation of its own, so that ASan guards its ends. */
void *bed_zeros(size_t len)
{
	void *buf = calloc(1, len ? len : 1);

	cr_assert(buf);
	bed_list_add(&allocations, buf);
	return buf;
}

char *bed_pages(size_t count, int sharing)
{
	struct iovec *mapping = bed_zeros(sizeof(*mapping));

	mapping->iov_len = count * PAGE;
	mapping->iov_base = mmap(NULL, mapping->iov_len, PROT_READ | PROT_WRITE,
				 sharing | MAP_ANONYMOUS, -1, 0);
	cr_assert_neq(mapping->iov_base, MAP_FAILED);
	bed_list_add(&mappings, mapping);
	return mapping->iov_base;
}

void bed_free_memory(void)
{
	for (size_t i = 0; i < mappings.count; i++) {
		const struct iovec *mapping = mappings.items[i];

		munmap(mapping->iov_base, mapping->iov_len);
	}
	bed_list_clear(&mappings);
	for (size_t i = 0; i < allocations.count; i++)
		free(allocations.items[i]);
	bed_list_clear(&allocations);
}

/* No byte is zero, so one that was never written cannot pass. */
static uint64_t word_at(size_t offset, uint64_t id)
{
	uint64_t word = (offset + 1 + (id << 32)) *
			UINT64_C(0x9e3779b97f4a7c15);

	return (word ^ word >> 32) | UINT64_C(0x0101010101010101);
}

void bed_fill(void *buf, size_t len, uint64_t id)
{
	uint64_t word;
	size_t at;

	for (at = 0; at + sizeof(word) <= len; at += sizeof(word)) {
		word = word_at(at, id);
		memcpy((char *)buf + at, &word, sizeof(word));
	}
	word = word_at(at, id);
	memcpy((char *)buf + at, &word, len - at);
}

void *bed_pattern(size_t len, uint64_t id)
{
	void *buf = bed_zeros(len);

	bed_fill(buf, len, id);
	return buf;
}

static void check_against(const char *buf, char *expected, size_t len)
{
	size_t at = 0;

	if (memcmp(buf, expected, len) != 0) {
		while (buf[at] == expected[at])
			at++;
		cr_assert_fail("byte %zu of %zu is %#hhx instead of %#hhx", at,
			       len, buf[at], expected[at]);
	}
	free(expected);
}

void bed_check(const void *buf, size_t len, uint64_t id)
{
	char *expected = malloc(len + 1);

	bed_fill(expected, len, id);
	check_against(buf, expected, len);
}

void bed_check_zeros(const void *buf, size_t len)
{
	check_against(buf, calloc(1, len + 1), len);
}

size_t bed_pieces_len(const struct iovec *pieces, size_t count)
{
	size_t len = 0;

	for (size_t i = 0; i < count; i++)
		len += pieces[i].iov_len;
	return len;
}

void bed_fill_pieces(const struct iovec *pieces, size_t count, uint64_t id)
{
	const char *from = bed_pattern(bed_pieces_len(pieces, count), id);

	for (size_t i = 0; i < count; i++) {
		memcpy(pieces[i].iov_base, from, pieces[i].iov_len);
		from += pieces[i].iov_len;
	}
}

void bed_check_pieces(const struct iovec *pieces, size_t count, uint64_t id)
{
	size_t len = bed_pieces_len(pieces, count);
	char *whole = bed_zeros(len), *to = whole;

	for (size_t i = 0; i < count; i++)
		to = mempcpy(to, pieces[i].iov_base, pieces[i].iov_len);
	bed_check(whole, len, id);
}
