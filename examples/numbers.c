// A small program to profile: three number puzzles, two of which share a helper.
#include <stdbool.h>
#include <stdio.h>

static bool is_prime(unsigned number)
{
    for (unsigned divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return false;
    return number >= 2;
}

static unsigned count_primes(unsigned limit)
{
    unsigned count = 0;
    for (unsigned number = 0; number < limit; number++)
        count += is_prime(number);
    return count;
}

static unsigned count_twin_primes(unsigned limit)
{
    unsigned count = 0;
    for (unsigned number = 5; number < limit; number += 6)
        count += is_prime(number) && is_prime(number + 2);
    return count;
}

static unsigned collatz_steps(unsigned long long number)
{
    unsigned steps = 0;
    for (; number != 1; steps++)
        number = number % 2 ? 3 * number + 1 : number / 2;
    return steps;
}

static unsigned longest_collatz(unsigned limit)
{
    unsigned longest = 0;
    for (unsigned number = 1; number < limit; number++) {
        unsigned steps = collatz_steps(number);
        if (steps > longest)
            longest = steps;
    }
    return longest;
}

int main(void)
{
    printf("primes: %u\n", count_primes(2000000));
    printf("twin primes: %u\n", count_twin_primes(2000000));
    printf("longest Collatz run: %u\n", longest_collatz(200000));
    return 0;
}
