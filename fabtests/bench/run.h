/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* One case at one size: its links, their buffers and their payloads. */
#ifndef FT_BENCH_RUN_H
#define FT_BENCH_RUN_H

#include "bench/cases.h"
#include "bench/link.h"

struct run {
	struct rig *rig;
	struct shape shape;
	bool tagged;
	struct link *link; /* the first of them */
	size_t links;
	uint64_t round; /* makes each window's payloads new */
	/* The buffer that RMA and atomics go to. */
	struct fid_mr *region;
	struct {
		uint64_t address, key;
	} target;
};

/*
 * Gives buffers to the rig's newest @links, which all lead to one side, and
 * watches their sides and no others.
 */
void run_open(struct run *run, struct rig *rig, const struct shape *shape,
	      size_t links);

/* The same for one link, which it makes if the rig has none yet. */
void run_open_pair(struct run *run, struct rig *rig, const struct shape *shape);
void run_close(struct run *run);

/* Returns a region, enabled, over all of a buffer of @end. */
struct fid_mr *run_register(const struct run *run, const struct end *end,
			    const struct buffer *buffer, uint64_t access);

/* Fills @buffer with what @author sends in this round. */
void run_fill(const struct run *run, const struct buffer *buffer,
	      const struct end *author);

/* Ends the program unless @buffer holds just that. */
void run_verify(const struct run *run, const struct buffer *buffer,
		const struct end *author);

#endif
