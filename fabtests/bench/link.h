/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The way between two sides: a connection, or an entry in each one's AV. */
#ifndef FT_BENCH_LINK_H
#define FT_BENCH_LINK_H

#include "bench/rig.h"

struct buffer {
	char *bytes; /* a slot for each message of a window */
	struct fid_mr *mr;
	void *descriptor;
	/* One for each slot, and one more. */
	struct fi_context2 *contexts;
};

struct end {
	struct side *side;
	bool here;
	struct ft_name name;
	struct fid_ep *ep;
	fi_addr_t peer;
	/* These belong to the run under way. */
	struct buffer out, in;
	uint64_t first_tag;
};

struct link {
	struct end client, server; /* the first connects to the second */
	struct link *next;
};

/* Makes a link, at the head of the rig's list, whose ends know their names. */
struct link *link_open(struct rig *rig, struct side *client,
		       struct side *server);

/* Both sides must be watched. FI_EP_RDM finishes the job on first use. */
void link_connect(struct rig *rig, struct link *link);

/* Both of the above. */
struct link *link_establish(struct rig *rig, struct side *client,
			    struct side *server);

void links_close(struct rig *rig);

#endif
