/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/log.h"
#include "mem/mem.h"

/* A type 1 window spends up to two keys on its bind, and one on its unbind. */
#define KEYS_PER_WINDOW (255 - 3)

static void make_free(struct rs_windows *windows, struct rs_mw *mw)
{
	rs_list_append(&windows->free, &mw->link);
	windows->free_count++;
}

/* @verbs may be NULL, and is then made up for later. */
static bool adopt(struct rs_mw *mw, struct ibv_mw *verbs)
{
	mw->verbs = verbs;
	mw->keys_used = 0;
	if (verbs)
		make_free(mw->pool, mw);
	return verbs;
}

static bool renew(struct rs_mem *mem, struct rs_mw *mw)
{
	return adopt(mw, rs_mw_alloc(mem->device, mw->pool->type));
}

static bool add(struct rs_mem *mem, struct rs_windows *windows)
{
	struct rs_mw *mw = malloc(sizeof(*mw));

	if (!mw)
		return false;
	*mw = (struct rs_mw){ .pool = windows, .next_in_pool = windows->all };
	if (!renew(mem, mw)) {
		free(mw);
		return false;
	}
	windows->all = mw;
	windows->count++;
	return true;
}

static void fill(struct rs_mem *mem, struct rs_windows *windows)
{
	const struct rs_device_limits *limits = &mem->device->limits;
	size_t room = rs_left(rs_min(limits->send_depth, limits->cq_depth),
			      mem->device->quirks.corrupts_binds);
	size_t wanted = rs_min(mem->options->windows, room);

	rs_list_init(&windows->free);
	rs_list_init(&windows->busy);
	rs_list_init(&windows->waiting);
	if (windows->type)
		windows->retired = calloc(RS_DEAD_KEYS,
					  sizeof(struct ibv_mw *));
	while (windows->retired && windows->count < wanted && add(mem, windows))
		;
	windows->depth = windows->count;
}

static void empty(struct rs_windows *windows)
{
	rs_loop_close(&windows->loop);
	while (windows->all) {
		struct rs_mw *mw = windows->all;

		windows->all = mw->next_in_pool;
		if (mw->verbs)
			rs_mw_free(mw->verbs);
		free(mw);
	}
	for (size_t i = 0; i < rs_min(windows->deaths, RS_DEAD_KEYS); i++)
		if (windows->retired[i])
			rs_mw_free(windows->retired[i]);
	free(windows->retired);
	windows->retired = NULL;
	windows->count = 0;
	windows->type = 0;
	windows->free_count = 0;
}

static unsigned int choose_type(struct rs_mem *mem)
{
	const struct rs_device_limits *limits = &mem->device->limits;
	unsigned int asked = limits->windows ? mem->options->window_type : 0;
	bool use_type_2 = asked == IBV_MW_TYPE_2 && limits->has_type_2;
	struct ibv_mw *sample = NULL;

	if (asked && !use_type_2) {
		sample = rs_mw_alloc(mem->device, IBV_MW_TYPE_1);
		use_type_2 = !sample && limits->has_type_2;
	}
	if (rs_windows_selftest(mem, sample))
		return IBV_MW_TYPE_1;
	return use_type_2 ? IBV_MW_TYPE_2 : 0;
}

void rs_windows_open(struct rs_mem *mem, const union rs_addr *addr)
{
	struct rs_windows *windows = &mem->windows;

	windows->addr = *addr;
	windows->type = choose_type(mem);
	fill(mem, windows);
	if (!windows->count ||
	    (windows->type == IBV_MW_TYPE_1 &&
	     rs_loop_open(&windows->loop, mem->device, addr, windows->depth))) {
		empty(windows);
		rs_info("no usable memory windows: every key is a region of its own\n");
		return;
	}
	rs_info("%u memory windows of type %u\n", windows->count,
		windows->type);
}

void rs_windows_close(struct rs_mem *mem)
{
	empty(&mem->windows);
	empty(&mem->leased_windows);
}

static bool may_lease(const struct rs_mem *mem)
{
	return mem->options->window_type && mem->device->limits.has_type_2;
}

bool rs_windows_are_possible(const struct rs_mem *mem)
{
	return mem->windows.type || may_lease(mem);
}

struct rs_windows *rs_windows_of_type_2(struct rs_mem *mem)
{
	struct rs_windows *windows = &mem->leased_windows;

	if (mem->windows.type == IBV_MW_TYPE_2)
		return &mem->windows;
	if (!windows->count && may_lease(mem)) {
		empty(windows);
		windows->type = IBV_MW_TYPE_2;
		fill(mem, windows);
	}
	return windows->count ? windows : NULL;
}

static void replace_missing(struct rs_mem *mem, struct rs_windows *windows)
{
	for (struct rs_mw *mw = windows->all; mw; mw = mw->next_in_pool)
		if (!mw->verbs && !renew(mem, mw))
			return;
}

void rs_windows_mend(struct rs_mem *mem)
{
	struct rs_windows *windows = &mem->windows;

	if (windows->type == IBV_MW_TYPE_1 && !windows->loop.cq)
		rs_loop_open(&windows->loop, mem->device, &windows->addr,
			     windows->depth);
	replace_missing(mem, windows);
	replace_missing(mem, &mem->leased_windows);
}

bool rs_windows_grow(struct rs_mem *mem)
{
	return mem->device->quirks.repeats_keys &&
	       mem->windows.type == IBV_MW_TYPE_1 && add(mem, &mem->windows);
}

struct rs_mw *rs_windows_get(struct rs_windows *windows)
{
	if (!windows->free_count)
		return NULL;
	windows->free_count--;
	return rs_list_pop(&windows->free, struct rs_mw, link);
}

/* A key has died. @retired, unless it is NULL, keeps its number taken. */
static void note_death(struct rs_windows *windows, struct ibv_mw *retired)
{
	struct ibv_mw **place =
		&windows->retired[windows->deaths++ % RS_DEAD_KEYS];

	if (*place)
		rs_mw_free(*place);
	/* Most pages of the ring are then never touched. */
	if (*place || retired)
		*place = retired;
}

void rs_windows_put(struct rs_mem *mem, struct rs_mw *mw)
{
	if (mw->keys_used <= KEYS_PER_WINDOW) {
		note_death(mw->pool, NULL);
		make_free(mw->pool, mw);
		return;
	}
	note_death(mw->pool, mw->verbs);
	mem->counters.windows_retired++;
	renew(mem, mw);
}

void rs_windows_replace(struct rs_mem *mem, struct rs_mw *mw)
{
	uint32_t number = rs_mw_number(mw->verbs);
	struct ibv_mw *heir;

	/* If its number goes to the next window, that one is never used. */
	rs_mw_free(mw->verbs);
	heir = rs_mw_alloc(mem->device, mw->pool->type);
	if (heir && rs_mw_number(heir) != number) {
		note_death(mw->pool, NULL);
		adopt(mw, heir);
		return;
	}
	note_death(mw->pool, heir);
	renew(mem, mw);
}
