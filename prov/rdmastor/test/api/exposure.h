/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Memory that peers may reach, by each of the means that yield a key. */
#ifndef RS_API_EXPOSURE_H
#define RS_API_EXPOSURE_H

#include "bed/rma.h"

#define EXPOSURE_PAGES 8
#define EXPOSURE_PIECES 3

enum means {
	BY_MR_REG,
	BY_MR_REGV,
	BY_GRANT,
	BY_MERGE,
	BY_ALIAS_OF_POOL,
	BY_ALIAS_OF_OWN,
	BY_BOUNCE,
	BY_CHUNKS,
	MEANS,
};

/* The pieces end inside pages, so only the rkey guards the bytes nearby. */
struct exposure {
	struct bed_node *owner;
	enum means means;
	void *pages[EXPOSURE_PAGES];
	struct iovec pieces[EXPOSURE_PIECES];
	size_t piece_count;

	/* These stay after a withdrawal, for trying the dead keys. */
	struct fi_rma_iov chunks[EXPOSURE_PIECES];
	size_t chunk_count;
	void *handle;
};

/* The pieces hold pattern @id, and are not exposed yet. */
struct exposure exposure_new(struct bed_node *owner, enum means means,
			     uint64_t id);

void exposure_open(struct exposure *exposure, uint64_t access);
void exposure_close(struct exposure *exposure);

/* Once closed, the pieces hold pattern @id, and all around them is intact. */
void exposure_check(const struct exposure *exposure, uint64_t id);

/* Whether the pool of type 1 windows grows instead of running out. */
bool exposure_windows_grow(const struct bed_node *owner);

#endif
