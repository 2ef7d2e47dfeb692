/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/collective.h"

#include "base/log.h"
#include "base/os.h"
#include "proto/arith.h"
#include "proto/recv.h"
#include "proto/send.h"

/* A message's CQ data says what its sender was called with, or this. */
#define HAS_FAILED 0
#define LAYOUT_SHIFT 56
#define RETRY_TIME RS_MSEC

static const struct {
	bool is_offered;
	bool reduces;
	struct rs_tree_shape shape;
} kinds[] = {
	[FI_BARRIER] = { .is_offered = true },
	[FI_BROADCAST] = { true, .shape = { .from_root = true } },
	[FI_SCATTER] = { true,
			 .shape = { .from_root = true, .is_split = true } },
	[FI_GATHER] = { true, .shape = { .to_root = true, .is_split = true } },
	[FI_ALLGATHER] = { true, .shape = { .is_split = true } },
	[FI_REDUCE] = { true, .reduces = true, .shape = { .to_root = true } },
	[FI_ALLREDUCE] = { true, .reduces = true },
};

struct operation {
	struct rs_list link;
	struct rs_collective_call call;
	struct rs_tree tree;
	/* The application's completion. NULL for a join, and once reported. */
	struct rs_op *receipt;
	/* The next message; see post_step(). */
	size_t step;
	size_t posted;
	int err;
	bool parent_is_lost;
	/* Room for a child's part of a reduction, or NULL. */
	char *operand;
};

struct rs_group {
	struct rs_collectives *all;
	struct rs_list link;
	struct rs_list on_ready;
	struct rs_join join;
	size_t children;
	/* Of the first operation, which alone is under way. */
	uint64_t tag;
	struct rs_list operations;
	size_t backlog;
	bool is_joining;
	bool is_left;
};

struct rs_collectives {
	struct rs_proto *proto;
	struct rs_ep *owner;
	/* The messages are this endpoint's, and end in this queue. */
	struct rs_ep ep;
	struct rs_cq cq;
	/* In the order of their joins; and those that may take a step. */
	struct rs_list groups;
	struct rs_list ready;
	struct rs_timer timer;
	bool is_running;
};

int rs_collective_element(enum fi_collective_op kind, enum fi_datatype type,
			  enum fi_op op)
{
	if (kind >= RS_ARRAY_SIZE(kinds) || !kinds[kind].is_offered)
		return -ENOSYS;
	if (kind == FI_BARRIER)
		return 0;
	if (!kinds[kind].reduces)
		op = FI_ATOMIC_WRITE;
	else if (op > FI_BXOR)
		return -EOPNOTSUPP;
	return (int)rs_arith_size(type, op) ?: -EOPNOTSUPP;
}

static uint64_t signature(const struct operation *op, unsigned int layout)
{
	const struct rs_collective_call *call = &op->call;

	return (call->kind + 1U) | (unsigned int)call->op << 4 |
	       (unsigned int)call->type << 8 | (uint64_t)call->root << 16 |
	       (uint64_t)layout << LAYOUT_SHIFT;
}

static struct operation *first_of(const struct rs_group *group)
{
	return rs_list_first(&group->operations, struct operation, link);
}

static struct rs_call call_for(struct rs_group *group, size_t neighbour,
			       const struct iovec *iov)
{
	return (struct rs_call){ .ep = &group->all->ep,
				 .iov = iov,
				 .count = 1,
				 .peer = group->join.neighbours[neighbour],
				 .tag = group->tag,
				 .context = group,
				 .flags = FI_COMPLETION };
}

static int post_send(struct rs_group *group, size_t neighbour, struct iovec iov)
{
	const struct operation *op = first_of(group);
	struct rs_call call = call_for(group, neighbour, &iov);
	struct rs_op *send;

	/* A send would wait for another endpoint to take its name. */
	if (call.peer->has_left && !group->is_joining)
		return -ECONNRESET;
	call.flags |= FI_REMOTE_CQ_DATA;
	call.data = signature(op, rs_arith_layout());
	if (op->err) {
		call.data = HAS_FAILED;
		iov.iov_len = 0;
	}
	send = rs_send_create(&call, &rs_eager_protocol);
	if (!send)
		return -ENOMEM;
	send->send.flags |= RS_FLAG_COLLECTIVE;
	return rs_send_message(rs_proto_peer(call.peer), send, call.flags);
}

static int post_recv(struct rs_group *group, size_t neighbour, struct iovec iov)
{
	const struct rs_call call = call_for(group, neighbour, &iov);
	struct rs_op *recv = rs_recv_create(&call);

	if (!recv)
		return -ENOMEM;
	/* A batch would go to the application's queue. */
	recv->is_plain = false;
	return rs_recv_post_late(group->all->proto, recv);
}

/*
 * The steps: from each child, to the parent, from the parent, and to each
 * child, of which the largest subtree goes first. Returns 1 for one that needs
 * no message.
 */
static int post_step(struct rs_group *group, const struct operation *op)
{
	size_t rank = group->join.rank, children = group->children;
	size_t child = op->step;

	if (op->step < children)
		return post_recv(
			group, child,
			op->operand ?
				(struct iovec){ op->operand, op->tree.block } :
				rs_tree_going_up(&op->tree,
						 rs_tree_child(rank, child)));
	if (op->step < children + 2 && (!rank || op->parent_is_lost))
		return 1;
	if (op->step == children)
		return post_send(group, children,
				 rs_tree_going_up(&op->tree, rank));
	if (op->step == children + 1)
		return post_recv(group, children,
				 rs_tree_going_down(&op->tree, rank));
	child = 2 * children + 1 - op->step;
	return post_send(group, child,
			 rs_tree_going_down(&op->tree,
					    rs_tree_child(rank, child)));
}

/* The parent would not answer a message that it may never get. */
static void fail_step(const struct rs_group *group, struct operation *op,
		      size_t step, int err)
{
	op->parent_is_lost |= step == group->children;
	op->err = op->err ?: err;
}

static int check_message(const struct operation *op, const struct rs_op *recv)
{
	uint64_t theirs = recv->entry.data;
	uint8_t layout = (uint8_t)(theirs >> LAYOUT_SHIFT);

	if (recv->err && recv->err != FI_ETRUNC)
		return -recv->err;
	if (theirs == HAS_FAILED)
		return -FI_ECANCELED;
	if (recv->err || recv->entry.len != recv->iov.len ||
	    theirs != signature(op, layout)) {
		rs_warn("the members of a group have called different collectives, or with different counts, types or roots\n");
		return -FI_EINVAL;
	}
	return rs_arith_can_use(layout, op->call.type) ? 0 : -FI_EOPNOTSUPP;
}

/* Only sends to children overlap, so any other is the latest step. */
static void take_completion(struct rs_op *done)
{
	struct rs_group *group = done->entry.op_context;
	struct operation *op = first_of(group);
	size_t step = op->step - 1;
	int err = done->entry.flags & FI_RECV ? check_message(op, done) :
						-done->err;

	if (err && !op->err && op->receipt)
		op->receipt->err_addr = done->err_addr;
	if (err)
		fail_step(group, op, step, err);
	if (!op->err && op->operand && step < group->children)
		rs_arith_apply(&(struct rs_arith){ op->call.type, op->call.op,
						   .operand = op->operand },
			       op->tree.data, op->call.count);
	op->posted--;
	rs_list_append_once(&group->all->ready, &group->on_ready);
	rs_op_put(&group->all->cq, done);
}

static void copy(void *to, const void *from, size_t len)
{
	if (len)
		memcpy(to, from, len);
}

static void report(struct rs_group *group, struct operation *op)
{
	struct iovec output = rs_tree_output(&op->tree);

	if (!op->receipt)
		return;
	if (!op->err)
		copy(op->call.output, output.iov_base, output.iov_len);
	rs_op_finish(op->receipt, &group->all->owner->sends, op->err);
	op->receipt = NULL;
}

static void free_operation(struct operation *op)
{
	free(op->tree.data);
	free(op->operand);
	free(op);
}

static void free_group(struct rs_group *group)
{
	struct operation *op;

	rs_list_for_each_safe(op, &group->operations, struct operation, link) {
		rs_assert(!op->posted);
		free_operation(op);
	}
	for (size_t i = 0; i < group->children + !!group->join.rank; i++)
		rs_peer_put(group->join.neighbours[i]);
	rs_list_remove(&group->on_ready);
	rs_list_unlink(&group->link);
	free(group);
}

/* Joins of the same members have the same tag, and so take turns. */
static struct rs_group *first_joiner(struct rs_collectives *all, uint64_t hash)
{
	struct rs_group *group;

	rs_list_for_each(group, &all->groups, struct rs_group, link)
		if (group->is_joining && group->join.hash == hash)
			return group;
	return NULL;
}

static void end_join(struct rs_group *group, const struct operation *op)
{
	struct rs_group *next;
	uint64_t tag;

	memcpy(&tag, op->tree.data, sizeof(tag));
	group->tag = le64toh(tag) | 1;
	group->is_joining = false;
	if (!group->is_left)
		group->join.done(group->join.arg, op->err);
	next = first_joiner(group->all, group->join.hash);
	if (next)
		rs_list_append_once(&group->all->ready, &next->on_ready);
}

/* Each has a tag of its own, so a failed one's messages meet no later one. */
static void end_operation(struct rs_group *group)
{
	struct operation *op = rs_list_pop(&group->operations, struct operation,
					   link);

	group->tag += 2;
	group->backlog--;
	if (group->is_joining)
		end_join(group, op);
	report(group, op);
	free_operation(op);
}

/* Returns false if it has to be tried again, with no completion to come. */
static bool advance(struct rs_group *group)
{
	while (!rs_list_empty(&group->operations)) {
		struct operation *op = first_of(group);
		bool is_over = op->step == 2 * group->children + 2;
		int err;

		if (op->posted && (is_over || op->step <= group->children + 2))
			return true;
		if (is_over) {
			end_operation(group);
			continue;
		}
		err = post_step(group, op);
		if (err == -FI_EAGAIN || err == -ENOMEM)
			return false;
		if (err < 0)
			fail_step(group, op, op->step, err);
		op->posted += !err;
		op->step++;
	}
	if (group->is_left)
		free_group(group);
	return true;
}

static void take_completions(struct rs_collectives *all)
{
	while (!rs_list_empty(&all->cq.done))
		take_completion(rs_list_pop(&all->cq.done, struct rs_op, link));
}

/* A send may poll, and so come back here. */
static void run(struct rs_collectives *all)
{
	struct rs_list stuck;

	if (all->is_running || all->proto->worker.is_closing)
		return;
	all->is_running = true;
	rs_list_init(&stuck);
	for (take_completions(all); !rs_list_empty(&all->ready);
	     take_completions(all)) {
		struct rs_group *group = rs_list_pop(&all->ready,
						     struct rs_group, on_ready);

		if (!advance(group))
			rs_list_append(&stuck, &group->on_ready);
	}
	all->is_running = false;
	if (rs_list_empty(&stuck))
		return;
	rs_list_move_front(&all->ready, &stuck, &stuck);
	rs_timer_set(&all->timer, rs_now() + RETRY_TIME);
}

static void on_timer(struct rs_timer *timer)
{
	run(rs_container_of(timer, struct rs_collectives, timer));
}

/* A completion may start nothing, so the next step waits for the poll's end. */
static void on_completion(struct rs_wait *wait)
{
	struct rs_collectives *all =
		rs_container_of(wait, struct rs_collectives, cq.wait);

	if (!all->is_running)
		rs_worker_defer(&all->proto->worker, &all->timer);
}

struct rs_collectives *rs_collectives_open(struct rs_proto *proto,
					   struct rs_ep *owner)
{
	struct rs_collectives *all = calloc(1, sizeof(*all));

	if (!all)
		return NULL;
	all->proto = proto;
	all->owner = owner;
	rs_cq_open(&all->cq, proto->worker.lock.mutex, 0, false);
	rs_wait_divert(&all->cq.wait, on_completion);
	all->ep.sends.cq = all->ep.recvs.cq = &all->cq;
	rs_list_init(&all->groups);
	rs_list_init(&all->ready);
	rs_timer_init(&all->timer, &proto->worker.timers, on_timer);
	return all;
}

void rs_collectives_close(struct rs_collectives *all)
{
	struct rs_group *group;

	take_completions(all);
	rs_list_for_each_safe(group, &all->groups, struct rs_group, link)
		free_group(group);
	rs_timer_cancel(&all->timer);
	all->proto->worker.deferred = NULL;
	rs_cq_close(&all->cq);
	free(all);
}

/* It reads the input, so the application may reuse that at once. */
static int prepare(const struct rs_group *group, struct operation *op)
{
	struct rs_collective_call *call = &op->call;
	int size = rs_collective_element(call->kind, call->type, call->op);
	struct iovec input;

	op->tree = (struct rs_tree){ .shape = kinds[call->kind].shape,
				     .rank = group->join.rank,
				     .size = group->join.size,
				     .root = call->root,
				     .block = call->count * (size_t)size };
	if (!size)
		call->type = 0;
	if (!kinds[call->kind].reduces)
		call->op = 0;
	else if (group->children &&
		 !(op->operand = malloc(rs_max(op->tree.block, (size_t)1))))
		return -ENOMEM;
	if (rs_tree_allocate(&op->tree))
		return -ENOMEM;
	input = rs_tree_input(&op->tree);
	if ((input.iov_len && !call->input) ||
	    (rs_tree_output(&op->tree).iov_len && !call->output && op->receipt))
		return -EINVAL;
	copy(input.iov_base, call->input, input.iov_len);
	return 0;
}

static int create_operation(struct rs_group *group,
			    const struct rs_collective_call *call,
			    struct rs_op *receipt)
{
	struct operation *op = calloc(1, sizeof(*op));
	int err;

	if (!op)
		return -ENOMEM;
	op->call = *call;
	op->receipt = receipt;
	err = prepare(group, op);
	if (err) {
		free_operation(op);
		return err;
	}
	rs_list_append(&group->operations, &op->link);
	group->backlog++;
	return 0;
}

static void wake(struct rs_group *group)
{
	rs_list_append_once(&group->all->ready, &group->on_ready);
	run(group->all);
}

/* A join is a broadcast of the group's first tag, which rank 0 draws. */
struct rs_group *rs_group_join(struct rs_collectives *all,
			       const struct rs_join *join)
{
	const uint64_t tag = rs_random();
	const struct rs_collective_call call = { .kind = FI_BROADCAST,
						 .type = FI_UINT8,
						 .input = &tag,
						 .count = sizeof(tag) };
	struct rs_group *group = calloc(1, sizeof(*group));
	size_t ranks[RS_MAX_NEIGHBOURS];
	size_t neighbours = rs_tree_neighbours(join->rank, join->size, ranks);

	if (!group)
		return NULL;
	group->all = all;
	group->join = *join;
	group->children = neighbours - !!join->rank;
	group->tag = join->hash << 1 | 1;
	group->is_joining = true;
	rs_list_init(&group->operations);
	rs_list_init(&group->on_ready);
	if (create_operation(group, &call, NULL)) {
		free(group);
		return NULL;
	}
	for (size_t i = 0; i < neighbours; i++)
		rs_peer_hold(join->neighbours[i]);
	rs_list_append(&all->groups, &group->link);
	if (first_joiner(all, join->hash) == group)
		wake(group);
	return group;
}

int rs_group_start(struct rs_group *group,
		   const struct rs_collective_call *call)
{
	struct rs_ep *owner = group->all->owner;
	const struct rs_call completion = { .ep = owner,
					    .context = call->context,
					    .flags = call->wants_completion ?
							     FI_COMPLETION :
							     0 };
	struct rs_op *receipt;
	int err;

	if (group->backlog >= RS_SEND_BACKLOG + owner->extra_backlog)
		return -FI_EAGAIN;
	receipt = rs_send_create(&completion, NULL);
	if (!receipt)
		return -ENOMEM;
	receipt->entry.flags = FI_COLLECTIVE;
	err = create_operation(group, call, receipt);
	if (err)
		rs_op_put(owner->sends.cq, receipt);
	else
		wake(group);
	return err;
}

void rs_group_leave(struct rs_group *group)
{
	struct operation *op;

	group->is_left = true;
	rs_list_for_each(op, &group->operations, struct operation, link) {
		op->err = op->err ?: -FI_ECANCELED;
		report(group, op);
	}
	if (rs_list_empty(&group->operations))
		free_group(group);
}
