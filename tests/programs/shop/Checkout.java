package shop;

import java.util.concurrent.locks.LockSupport;

/**
 * Computes, allocates, and waits in each way that a flight recording tells apart. Its arguments are for how many
 * milliseconds, and how many rounds of {@link #tax} there are for each of {@link #price}.
 */
public final class Checkout {
    private static final Object TILL = new Object();
    private static volatile boolean open = true;
    static long total;
    static byte[] receipt;

    private Checkout() {}

    static void price() {
        for (int i = 0; i < 300_000; i++) total = total * 31 + i % 7;
    }

    static void tax() {
        for (int i = 0; i < 100_000; i++) total = total * 17 + i % 5;
    }

    /** Goes deeper than the 64 frames that the JDK records. */
    static void discount(int depth) {
        if (depth > 0) discount(depth - 1);
        else receipt = new byte[1 << 20];
    }

    static void serve() {
        while (open) {
            synchronized (TILL) {
                LockSupport.parkNanos(30_000_000);
                try {
                    TILL.wait(25);
                } catch (InterruptedException interrupted) {
                    return;
                }
            }
        }
    }

    public static void main(String[] arguments) {
        new Thread(Checkout::serve, "clerk 1").start();
        new Thread(Checkout::serve, "clerk 2").start();
        long end = System.currentTimeMillis() + Long.parseLong(arguments[0]);
        int rounds = Integer.parseInt(arguments[1]);
        while (System.currentTimeMillis() < end) {
            price();
            for (int round = 0; round < rounds; round++) tax();
            discount(100);
            for (int i = 0; i < 1000; i++) receipt = new byte[200];
        }
        open = false;
    }
}
