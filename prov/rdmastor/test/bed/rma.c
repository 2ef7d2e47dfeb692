/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bed/rma.h"

#include "bed/internal.h"

#define INTRUDER_PATTERN 0xbad

static const char *const window_types[] = { "0", "1", "2", "3" };
static void (*window_body)(int type);
static size_t window_type;
/* Noted within a run, since the simulation has no device between two. */
static bool had_device;

static void run_body(void)
{
	had_device |= world_has_device();
	bed_set("WINDOW_TYPE", window_types[window_type]);
	window_body((int)window_type);
}

static void run_bed(void)
{
	bed_run(run_body);
}

void bed_run_each_window_type(unsigned int seeds, void (*body)(int type))
{
	window_body = body;
	for (; window_type < BED_COUNT(window_types); window_type++)
		if (!window_type || had_device)
			world_run(seeds, run_bed);
}

void bed_name_failed_window_type(void)
{
	if (window_type < BED_COUNT(window_types))
		cr_log_error("with FI_RDMASTOR_WINDOW_TYPE=%zu", window_type);
}

struct fi_info *bed_rma_hints(void)
{
	struct fi_info *hints = bed_hints();

	hints->caps |= FI_RMA | FI_FENCE;
	hints->domain_attr->mr_mode = BED_MR_MODE;
	return hints;
}

struct fi_info *bed_hints_with(uint64_t caps)
{
	struct fi_info *hints = bed_rma_hints();

	hints->caps |= caps;
	return hints;
}

struct bed_node *bed_open_rma(void)
{
	return bed_open(.hints = bed_rma_hints());
}

/* For domains without FI_MR_PROV_KEY. No two differ in just their low bit. */
static uint64_t fresh_key(void)
{
	static uint64_t last;

	return last += 2;
}

static struct bed_region *keep_region(struct bed_node *node, struct fid_mr *mr,
				      const void *start, size_t len)
{
	struct bed_region *region = bed_zeros(sizeof(*region));

	region->mr = mr;
	region->chunk = (struct fi_rma_iov){ (uintptr_t)start, len,
					     fi_mr_key(mr) };
	if (!(node->info->domain_attr->mr_mode &
	      (FI_MR_VIRT_ADDR | FI_MR_BASIC)))
		region->chunk.addr = 0;
	bed_list_add(&node->regions, region);
	return region;
}

struct bed_region *bed_register(struct bed_node *node, void *buf, size_t len,
				uint64_t access)
{
	struct fid_mr *mr;

	BED_MUST(fi_mr_reg(node->domain, buf, len, access, 0, fresh_key(), 0,
			   &mr, NULL));
	return keep_region(node, mr, buf, len);
}

struct bed_region *bed_register_pieces(struct bed_node *node,
				       const struct iovec *pieces, size_t count,
				       uint64_t access)
{
	struct fid_mr *mr;

	BED_MUST(fi_mr_regv(node->domain, pieces, count, access, 0, fresh_key(),
			    0, &mr, NULL));
	return keep_region(node, mr, pieces[0].iov_base,
			   bed_pieces_len(pieces, count));
}

void bed_deregister(struct bed_region *region)
{
	if (region->mr)
		BED_MUST(fi_close(&region->mr->fid));
	region->mr = NULL;
}

const struct fi_rdmastor_pool_ops *bed_pools(const struct bed_node *node)
{
	void *ops;

	BED_MUST(fi_open_ops(&node->domain->fid, FI_RDMASTOR_POOL_OPS, 0, &ops,
			     NULL));
	return ops;
}

struct fi_rdmastor_counters bed_counters(const struct bed_node *node)
{
	struct fi_rdmastor_counters counters = { .size = sizeof(counters) };

	BED_MUST(bed_pools(node)->read_counters(node->domain, &counters));
	return counters;
}

ssize_t bed_try_rma(struct bed_node *from, enum bed_direction direction,
		    const struct fi_msg_rma *msg, uint64_t flags)
{
	return direction == BED_READ ? fi_readmsg(from->ep, msg, flags) :
				       fi_writemsg(from->ep, msg, flags);
}

struct bed_op *bed_rma(struct bed_node *from, struct bed_node *to,
		       enum bed_direction direction, struct fi_msg_rma msg,
		       uint64_t flags)
{
	msg.addr = bed_addr(from, to);
	msg.context = bed_op();
	BED_POST(bed_try_rma(from, direction, &msg, flags | FI_COMPLETION));
	return msg.context;
}

static size_t chunks_len(const struct fi_rma_iov *chunks, size_t count)
{
	size_t len = 0;

	for (size_t i = 0; i < count; i++)
		len += chunks[i].len;
	return len;
}

static struct bed_op *access_chunks(struct bed_node *from, struct bed_node *to,
				    enum bed_direction direction, void *buf,
				    const struct fi_rma_iov *chunks,
				    size_t count, uint64_t flags)
{
	const struct iovec iov = { buf, chunks_len(chunks, count) };
	const struct fi_msg_rma msg = { .msg_iov = &iov,
					.iov_count = 1,
					.rma_iov = chunks,
					.rma_iov_count = count };
	struct bed_op *op = bed_rma(from, to, direction, msg, flags);

	op->buf = buf;
	return op;
}

struct bed_op *bed_read(struct bed_node *from, struct bed_node *to,
			const struct fi_rma_iov *chunks, size_t count,
			uint64_t flags)
{
	return access_chunks(from, to, BED_READ,
			     bed_zeros(chunks_len(chunks, count)), chunks,
			     count, flags);
}

struct bed_op *bed_write(struct bed_node *from, struct bed_node *to,
			 const struct fi_rma_iov *chunks, size_t count,
			 uint64_t flags, uint64_t id)
{
	return access_chunks(from, to, BED_WRITE,
			     bed_pattern(chunks_len(chunks, count), id), chunks,
			     count, flags);
}

void bed_check_remote(struct bed_node *from, struct bed_node *to,
		      const struct fi_rma_iov *chunks, size_t count,
		      uint64_t id)
{
	struct bed_op *op = bed_read(from, to, chunks, count, 0);

	bed_wait(op);
	bed_check(op->buf, chunks_len(chunks, count), id);
}

void bed_refused(struct bed_op *op)
{
	int err = bed_result(op);

	cr_assert_eq(err, FI_EACCES, "an access that must be refused gave: %s",
		     fi_strerror(err));
}

void bed_check_refused(struct bed_node *from, struct bed_node *to,
		       enum bed_direction direction, struct fi_rma_iov chunk)
{
	world_expect_access_errors();
	if (direction == BED_READ) {
		struct bed_op *op = bed_read(from, to, &chunk, 1, 0);

		bed_refused(op);
		bed_check_zeros(op->buf, chunk.len);
	} else {
		bed_refused(
			bed_write(from, to, &chunk, 1, 0, INTRUDER_PATTERN));
	}
	bed_transfer(from, to, 8);
}
