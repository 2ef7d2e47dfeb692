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
	struct rs_windows *windows = &mem->windows;

	mw->verbs = rs_mw_alloc(mem->device, windows->type);
	mw->keys_used = 0;
	if (mw->verbs)
		make_free(windows, mw);
	return mw->verbs;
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
	const struct rs_device_limits *limits = &mem->device->limits;
	struct rs_windows *windows = &mem->windows;
	size_t wanted = rs_min(mem->options->windows,
			       rs_min(limits->send_depth, limits->cq_depth));

	rs_list_init(&windows->free);
	rs_list_init(&windows->busy);
	windows->addr = *addr;
	windows->type = choose_type(mem);

	if (windows->type)
		windows->all = calloc(wanted, sizeof(*windows->all));
	while (windows->all && windows->count < wanted &&
	       renew(mem, &windows->all[windows->count]))
		windows->count++;
	/* A window has one request at a time, so the queue cannot overrun. */
	if (!windows->count ||
	    (windows->type == IBV_MW_TYPE_1 &&
	     rs_loop_open(&windows->loop, mem->device, addr, windows->count))) {
		rs_windows_close(mem);
		rs_info("no usable memory windows: every key is a region of its own\n");
		return;
	}
	rs_info("%u memory windows of type %u\n", windows->count,
		windows->type);
}

void rs_windows_close(struct rs_mem *mem)
{
	struct rs_windows *windows = &mem->windows;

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

void rs_windows_mend(struct rs_mem *mem)
{
	struct rs_windows *windows = &mem->windows;

	if (windows->type == IBV_MW_TYPE_1 && !windows->loop.cq)
		rs_loop_open(&windows->loop, mem->device, &windows->addr,
			     windows->count);
	for (unsigned int i = 0; i < windows->count; i++)
		if (!windows->all[i].verbs && !renew(mem, &windows->all[i]))
			return;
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
		make_free(&mem->windows, mw);
		return;
	}
	quarantine(&mem->windows, mw->verbs);
	mem->counters.windows_retired++;
	renew(mem, mw);
}

void rs_windows_replace(struct rs_mem *mem, struct rs_mw *mw)
{
	struct ibv_mw *heir;

	/* Its number goes to the next window, so that one is never used. */
	rs_mw_free(mw->verbs);
	heir = rs_mw_alloc(mem->device, mem->windows.type);
	if (heir)
		quarantine(&mem->windows, heir);
	renew(mem, mw);
}
