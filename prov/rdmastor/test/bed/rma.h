/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The bed's part for RMA, registration and the extension. */
#ifndef RS_BED_RMA_H
#define RS_BED_RMA_H

#include <rdma/fi_ext_rdmastor.h>
#include <rdma/fi_rma.h>

#include "bed/bed.h"

#define BED_MR_MODE (FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ALLOCATED)
#define BED_REMOTE (FI_REMOTE_READ | FI_REMOTE_WRITE)

void bed_run_each_window_type(unsigned int seeds, void (*body)(int type));
void bed_name_failed_window_type(void);

/*
 * Defines a BED_TEST whose body runs with each window_type in turn. They share
 * a process, since loading libfabric takes longer than most tests. With no
 * device there is only type 0.
 */
#define BED_WINDOW_TEST(suite, name, seeds)                                    \
	static void suite##_##name##_windows(int window_type);                 \
	Test(suite, name, .timeout = 300, .fini = bed_name_failed_window_type) \
	{                                                                      \
		bed_run_each_window_type(seeds, suite##_##name##_windows);     \
	}                                                                      \
	static void suite##_##name##_windows(int window_type)

/* bed_hints(), with RMA and fences. */
struct fi_info *bed_rma_hints(void);
struct bed_node *bed_open_rma(void);

/* bed_rma_hints(), with more capabilities. */
struct fi_info *bed_hints_with(uint64_t caps);

/* Registration */

/* bed_close() closes those of the node's regions that are still open. */
struct bed_region {
	struct fid_mr *mr;
	struct fi_rma_iov chunk;
};

struct bed_region *bed_register(struct bed_node *node, void *buf, size_t len,
				uint64_t access);
struct bed_region *bed_register_pieces(struct bed_node *node,
				       const struct iovec *pieces, size_t count,
				       uint64_t access);
void bed_deregister(struct bed_region *region);

const struct fi_rdmastor_pool_ops *bed_pools(const struct bed_node *node);
struct fi_rdmastor_counters bed_counters(const struct bed_node *node);

/* Operations */

enum bed_direction {
	BED_READ,
	BED_WRITE,
};

/* Calls fi_readmsg() or fi_writemsg() once. */
ssize_t bed_try_rma(struct bed_node *from, enum bed_direction direction,
		    const struct fi_msg_rma *msg, uint64_t flags);

/* Posts @msg with a new context, as often as it takes. */
struct bed_op *bed_rma(struct bed_node *from, struct bed_node *to,
		       enum bed_direction direction, struct fi_msg_rma msg,
		       uint64_t flags);

/* These make a buffer as long as the chunks: of zeros, or of pattern @id. */
struct bed_op *bed_read(struct bed_node *from, struct bed_node *to,
			const struct fi_rma_iov *chunks, size_t count,
			uint64_t flags);
struct bed_op *bed_write(struct bed_node *from, struct bed_node *to,
			 const struct fi_rma_iov *chunks, size_t count,
			 uint64_t flags, uint64_t id);

/* Reads the chunks, which must hold pattern @id. */
void bed_check_remote(struct bed_node *from, struct bed_node *to,
		      const struct fi_rma_iov *chunks, size_t count,
		      uint64_t id);

/* Waits for the error of a refused access. */
void bed_refused(struct bed_op *op);

/* The access must be refused and disclose nothing, and a message then arrive.
 */
void bed_check_refused(struct bed_node *from, struct bed_node *to,
		       enum bed_direction direction, struct fi_rma_iov chunk);

#endif
