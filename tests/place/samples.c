/*
 * Functions of the shapes that libraries have, compiled in many ways to test placement. A name
 * that starts with `whole_` must get a plan that leaves nothing unknown. Any other may fall short,
 * but what its plan says must be right. No header is needed, so any target can compile this.
 */
typedef unsigned long word;

struct object {
	word key, size;
	int state;
	struct object *next;
};

struct ops {
	word size;
	int (*slots[3])(struct object *, word *);
};

void *malloc(word size);
void free(void *memory);
int close(int fd);
int pthread_mutex_unlock(void *mutex);
_Noreturn void abort(void);
int outside(word value);
/* The emulator makes this one write through its argument. */
int outside_fill(word *place);

#define EXPORT(type, name, ...)                                                                    \
	type name(__VA_ARGS__);                                                                    \
	type name(__VA_ARGS__)
#define LOCAL static __attribute__((noinline))

static int counters[4];

LOCAL int make(struct object *owner, word size, word *handle)
{
	struct object *object;

	if (!size)
		return 22;
	object = malloc(sizeof(*object));
	if (!object)
		return 12;
	object->size = size;
	object->next = owner;
	*handle = (word)object;
	return 0;
}

LOCAL int leaf(int value)
{
	return value + 3;
}

LOCAL void fill(word *place, word value)
{
	*place = value;
}

LOCAL _Noreturn void die(word why)
{
	outside(why);
	abort();
}

EXPORT(int, whole_create, struct object *owner, word size, word *handle)
{
	int status = make(owner, size, handle);

	counters[size & 3]++;
	return status;
}

EXPORT(int, whole_tail_jump, struct object *owner, word size, word *handle)
{
	return make(owner, size, handle);
}

EXPORT(int, whole_through_plt, struct object *owner, word size, word *handle)
{
	return whole_create(owner, size, handle);
}

EXPORT(int, whole_calls_twice, struct object *owner, word size, word *handle)
{
	word spare;

	make(owner, 0, &spare);
	return make(owner, size, handle);
}

EXPORT(int, whole_release, struct object *object)
{
	if (!object)
		return 22;
	free(object);
	return 0;
}

EXPORT(int, whole_unlocks_last, struct object *owner, word size, word *handle)
{
	int status = make(owner, size, handle);

	pthread_mutex_unlock(owner);
	return status;
}

EXPORT(int, whole_small_leaf, struct object *object, word *size)
{
	if (!object)
		return 1;
	*size = object->size;
	return 0;
}

EXPORT(int, whole_leaf_last, int value)
{
	return leaf(value) + 1;
}

EXPORT(int, whole_helper_writes, word *handle, word value)
{
	fill(handle, value);
	return 0;
}

EXPORT(int, whole_copies_local, word *handle)
{
	word value = 0;
	int status = outside_fill(&value);

	if (status)
		return status;
	*handle = value;
	return 0;
}

EXPORT(int, whole_never_returns, word value, word *handle)
{
	if (value == 1)
		abort();
	if (value == 2)
		die(value);
	*handle = value;
	return 0;
}

EXPORT(int, whole_switch, unsigned kind, word *handle)
{
	switch (kind) {
	case 0:
		close(10);
		return 0;
	case 1:
		close(21);
		return 5;
	case 2:
		return make(0, 8, handle);
	case 3:
		close(33);
		return 7;
	case 4:
		free(handle);
		return 1;
	case 5:
		close(57);
		return 9;
	default:
		return 22;
	}
}

EXPORT(word, whole_walks_list, struct object *object, word key)
{
	for (; object; object = object->next)
		if (object->key == key)
			return object->size;
	return 0;
}

EXPORT(long, whole_extends_sign, struct object *object)
{
	if (!object)
		return -22;
	return object->state;
}

EXPORT(int, whole_stack_arguments, word a, word b, word c, word d, word e, word f, word g,
       word *handle)
{
	if (outside(a + b + c + d + e + f + g))
		return 5;
	*handle = g;
	return 0;
}

EXPORT(int, whole_packs_arguments, struct object *owner, word key, word size, word *handle)
{
	struct object request = { key, size, 1, owner };

	outside_fill(&request.key);
	return make(&request, size, handle);
}

EXPORT(int, whole_variable_array, word count, word *handle)
{
	word values[(count & 15) + 1];

	if (outside_fill(values))
		return 5;
	*handle = values[0];
	return 0;
}

EXPORT(int, selects, struct object *owner, word size, word *handle)
{
	return make(owner, size, handle) ? -5 : 0;
}

EXPORT(int, sets, word value, int other)
{
	if (outside(value))
		return 7;
	return other != 0;
}

EXPORT(int, selects_by_sign, word value, int other)
{
	if (outside(value))
		return 7;
	return other < 0 ? other : 3;
}

EXPORT(int, returns_outside, word value)
{
	return outside(value);
}

EXPORT(int, outside_writes, word *handle)
{
	*handle = 1;
	outside_fill(handle);
	return 0;
}

EXPORT(int, writes_after_outside, word *spare, word *handle)
{
	*spare = 1;
	outside_fill(spare);
	*handle = (word)spare;
	return 0;
}

EXPORT(word, outside_writes_result, void)
{
	word result = 1;

	outside_fill(&result);
	return result;
}

EXPORT(word, helper_writes_result, word value)
{
	word result = 1;

	fill(&result, value);
	return result;
}

EXPORT(word, writes_through_alias, word value, int which)
{
	word a = 1, b = 2;
	word *volatile place = which ? &a : &b;

	outside(value);
	*place = value;
	return a;
}

EXPORT(int, fills_object, struct object *object, word value, word *handle)
{
	if (outside(value))
		return 5;
	object->key = value;
	object->size = value * 3;
	object->state = 2;
	object->next = object;
	*handle = (word)object;
	object->next->key++;
	return 0;
}

EXPORT(int, forwards, struct object *object, const struct ops *ops, word *handle)
{
	return ops->slots[0](object->next, handle);
}

EXPORT(int, recurses, word depth)
{
	if (!(depth & 7))
		return outside(depth) ? 3 : 4;
	return recurses(depth - 1) + recurses(0);
}

EXPORT(void, _dl_debug_state, void)
{
	counters[0] = 0;
}

const struct ops sample_table = { sizeof(struct ops), { 0, whole_small_leaf, 0 } };

LOCAL int slot(struct object *object, word *handle)
{
	return make(object, 1, handle);
}

int outside_slot(struct object *object, word *handle);
const struct ops sample_local_table = { sizeof(struct ops), { slot, outside_slot, slot } };
/* This has a size too, but points to data. */
const struct {
	word size;
	const void *data;
} sample_not_a_table = { 16, counters };
