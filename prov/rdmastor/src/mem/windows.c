/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/log.h"
#include "mem/mem.h"

/* A type 1 window spends one key on its bind, and one on its unbind. */
#define KEYS_PER_WINDOW (255 - 2)

static void make_free(struct rs_windows *windows, struct rs_mw *mw)
{
	rs_list_append(&windows->free, &mw->link);
	windows->free_count++;
}

static bool renew(struct rs_mem *mem, struct rs_mw *mw)
{
	mw->verbs = rs_mw_alloc(mem->device, mw->pool->type);
	mw->keys_used = 0;
	if (mw->verbs)
		make_free(mw->pool, mw);
	return mw->verbs;
}

static void fill(struct rs_mem *mem, struct rs_windows *windows)
{
	const struct rs_device_limits *limits = &mem->device->limits;
	size_t wanted = rs_min(mem->options->windows,
			       rs_min(limits->send_depth, limits->cq_depth));

	rs_list_init(&windows->free);
	rs_list_init(&windows->busy);
	if (windows->type)
		windows->all = calloc(wanted, sizeof(*windows->all));
	for (; windows->all && windows->count < wanted; windows->count++) {
		windows->all[windows->count].pool = windows;
		if (!renew(mem, &windows->all[windows->count]))
			return;
	}
}

static void empty(struct rs_windows *windows)
{
	rs_loop_close(&windows->loop);
	for (; windows->count; windows->count--)
		if (windows->all[windows->count - 1].verbs)
			rs_mw_free(windows->all[windows->count - 1].verbs);
	for (size_t i = 0; i < rs_min(windows->retirements, RS_RETIRED_WINDOWS);
	     i++)
		rs_mw_free(windows->retired[i]);
	free(windows->all);
	windows->all = NULL;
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
	/* A window has one request at a time, so the queue cannot overrun. */
	if (!windows->count ||
	    (windows->type == IBV_MW_TYPE_1 &&
	     rs_loop_open(&windows->loop, mem->device, addr, windows->count))) {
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
	for (unsigned int i = 0; i < windows->count; i++)
		if (!windows->all[i].verbs && !renew(mem, &windows->all[i]))
			return;
}

void rs_windows_mend(struct rs_mem *mem)
{
	struct rs_windows *windows = &mem->windows;

	if (windows->type == IBV_MW_TYPE_1 && !windows->loop.cq)
		rs_loop_open(&windows->loop, mem->device, &windows->addr,
			     windows->count);
	replace_missing(mem, windows);
	replace_missing(mem, &mem->leased_windows);
}

struct rs_mw *rs_windows_get(struct rs_windows *windows)
{
	if (!windows->free_count)
		return NULL;
	windows->free_count--;
	return rs_list_pop(&windows->free, struct rs_mw, link);
}

static void quarantine(struct rs_windows *windows, struct ibv_mw *unbound)
{
	struct ibv_mw **slot =
		&windows->retired[windows->retirements++ % RS_RETIRED_WINDOWS];

	if (*slot)
		rs_mw_free(*slot);
	*slot = unbound;
}

void rs_windows_put(struct rs_mem *mem, struct rs_mw *mw)
{
	if (mw->keys_used <= KEYS_PER_WINDOW) {
		make_free(mw->pool, mw);
		return;
	}
	quarantine(mw->pool, mw->verbs);
	mem->counters.windows_retired++;
	renew(mem, mw);
}

void rs_windows_replace(struct rs_mem *mem, struct rs_mw *mw)
{
	struct ibv_mw *heir;

	/* Its number goes to the next window, so that one is never used. */
	rs_mw_free(mw->verbs);
	heir = rs_mw_alloc(mem->device, mw->pool->type);
	if (heir)
		quarantine(mw->pool, heir);
	renew(mem, mw);
}
