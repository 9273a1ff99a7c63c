// Address spaces, against a model that keeps an entry for each address.
#include "machine/binary.h"
#include "machine/maps.h"
#include "support.h"

#define ADDRESSES 200
#define VERSIONS 8
#define BINARIES 5

static struct binary binaries[BINARIES];
static s64 references[BINARIES];

static void retain(struct binary *binary)
{
    references[binary - binaries]++;
}

static void release(struct binary *binary)
{
    assert_true(--references[binary - binaries] >= 0);
}

struct version {
    struct maps *maps;
    struct map model[ADDRESSES]; // told apart by their biases
};

static void assert_as_modelled(const struct version *version)
{
    for (u64 start = 0, end = 0; start < ADDRESSES; start = end) {
        const struct map *expected = &version->model[start];
        while (end < ADDRESSES && version->model[end].bias == expected->bias)
            end++;
        for (u64 address = start; address < end; address++) {
            const struct map *map = maps_find(version->maps, address);
            assert_true(expected->binary
                            ? map && map->start == start && map->end == end &&
                                  map->bias == expected->bias && map->binary == expected->binary
                            : !map);
        }
    }
}

static void insert_at_random(struct map_pool *pool, struct version *version, u64 bias, u64 *seed)
{
    u64 start = random_below(seed, ADDRESSES), size = random_below(seed, bias % 20 ? 8 : 100);
    size_t binary = random_below(seed, BINARIES + 1);
    struct map map = {start, MIN(start + size, ADDRESSES), bias,
                      binary < BINARIES ? &binaries[binary] : NULL};
    bool is_inserted = maps_insert(pool, &version->maps, map);
    assert_int_equal(is_inserted, !context_failed(pool->context));
    for (u64 address = map.start; address < map.end; address++)
        version->model[address] = map;
}

static void assert_all_released(struct map_pool *pool)
{
    for (size_t i = 0; i < BINARIES; i++)
        assert_int_equal(references[i], 0);
    map_pool_free(pool);
}

static void updates_leave_other_versions_alone(void **state)
{
    struct map_pool pool = {*state, retain, release};
    static struct version versions[VERSIONS];
    u64 seed = 1;
    for (u64 step = 1; step < 4000; step++) {
        struct version *chosen = &versions[random_below(&seed, VERSIONS)];
        if (random_below(&seed, 10)) {
            insert_at_random(&pool, chosen, step, &seed);
        } else {
            struct version fork = versions[random_below(&seed, VERSIONS)];
            maps_retain(fork.maps);
            maps_release(&pool, chosen->maps);
            *chosen = fork;
        }
        for (size_t i = 0; i < VERSIONS; i++)
            assert_as_modelled(&versions[i]);
    }
    for (size_t i = 0; i < VERSIONS; i++)
        maps_release(&pool, versions[i].maps);
    assert_all_released(&pool);
}

static void lack_of_memory_leaves_other_versions_alone(void **state)
{
    (void)state;
    for (u64 round = 0; round < 50; round++) {
        struct context *context =
            test_context_create((struct context_options){.memory_limit = 128 * KIB});
        struct map_pool pool = {context, retain, release};
        static struct maps *held[10000];
        struct version current = {0}, previous = {0};
        size_t count = 0;
        for (u64 seed = round; !context_failed(context); count++) {
            assert_true(count < COUNT_OF(held));
            previous = current;
            held[count] = maps_retain(current.maps);
            insert_at_random(&pool, &current, count + 1, &seed);
        }
        assert_as_modelled(&previous);
        maps_release(&pool, current.maps);
        while (count)
            maps_release(&pool, held[--count]);
        assert_all_released(&pool);
        test_context_destroy(context);
    }
}

static size_t depth_of(const struct maps *maps)
{
    size_t below = maps ? depth_of(maps->below) : 0, above = maps ? depth_of(maps->above) : 0;
    return maps ? 1 + MAX(below, above) : 0;
}

static void maps_in_order_make_a_shallow_tree(void **state)
{
    struct map_pool pool = {*state, retain, release};
    for (int is_descending = 0; is_descending < 2; is_descending++) {
        struct maps *maps = NULL;
        for (u64 i = 0; i < 1 << 15; i++) {
            u64 start = is_descending ? UINT64_MAX - 1 - i : i;
            assert_true(maps_insert(&pool, &maps, (struct map){start, start + 1, 0, binaries}));
        }
        assert_in_range(depth_of(maps), 16, 60);
        maps_release(&pool, maps);
    }
    assert_all_released(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CONTEXT(updates_leave_other_versions_alone),
        cmocka_unit_test(lack_of_memory_leaves_other_versions_alone),
        TEST_WITH_CONTEXT(maps_in_order_make_a_shallow_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
