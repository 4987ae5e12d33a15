import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** Waits for a lock and for a timer by turns, and prints the nanoseconds spent in each. */
public class Waits {
    static final Semaphore lock = new Semaphore(0);

    static void waitForLock() throws InterruptedException {
        lock.tryAcquire(61, TimeUnit.MILLISECONDS);
    }

    static void waitForTimer() throws InterruptedException {
        Thread.sleep(43);
    }

    public static void main(String[] words) throws InterruptedException {
        long end = System.nanoTime() + Long.parseLong(words[0]) * 1000000000L, locked = 0, timed = 0;

        while (System.nanoTime() < end) {
            long start = System.nanoTime();
            waitForLock();
            long middle = System.nanoTime();
            waitForTimer();
            locked += middle - start;
            timed += System.nanoTime() - middle;
        }
        System.out.println("Waits.waitForLock 0 0 " + locked);
        System.out.println("Waits.waitForTimer 0 0 " + timed);
    }
}
