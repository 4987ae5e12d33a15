import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.security.MessageDigest;
import java.util.Random;
import java.util.function.IntUnaryOperator;
import java.util.zip.Deflater;
import javax.tools.ToolProvider;

/**
 * Workloads whose stacks are known: java Known SECONDS NAME...
 *
 * <p>Each runs for that much CPU time. The program then sleeps, so that the last samples can be
 * named. A comment that starts with "line:" marks a line that a test looks for.
 */
public class Known {
  static volatile long sink;
  static long endNs;

  static boolean goesOn() {
    return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < endNs;
  }

  static long spin(long turns) {
    long state = sink;
    for (long i = 0; i < turns; i++) {
      state = state * 6364136223846793005L + (state >>> 29) + i;
    }
    return state;
  }

  static void heavy() {
    sink = spin(1_500_000); // line: heavy
  }

  static void light() {
    sink = spin(500_000); // line: light
  }

  static void split() {
    while (goesOn()) {
      heavy();
      light();
    }
  }

  static int inner(int value) {
    return Known.outOfLine(value) + 1; // line: inner
  }

  static int outer(int value) {
    return inner(value) * 3; // line: outer
  }

  static int outOfLine(int value) {
    return (int) spin(200) + value;
  }

  static void batch() {
    for (int i = 0; i < 2000; i++) {
      sink += outer(i); // line: batch
    }
  }

  static void inlined() {
    while (goesOn()) {
      batch();
    }
  }

  /** So many kinds that the call goes through a dispatch stub. */
  static final IntUnaryOperator[] OPERATORS = {x -> x + 1, x -> x ^ 5, x -> x * 3, x -> x - 7};

  static int ping(int depth) {
    return depth == 0 ? 1 : pong(depth - 1) + OPERATORS[depth & 3].applyAsInt(pong(depth - 1));
  }

  static int pong(int depth) {
    return depth == 0 ? 2 : ping(depth - 1) + ping(depth - 1);
  }

  /** Nearly every sample is in a prologue, an epilogue or an adapter. */
  static void calls() {
    while (goesOn()) {
      sink += ping(14);
    }
  }

  static void stubs() throws Exception {
    // Small, so that the loop is compiled early. The interpreter copies in the C library.
    byte[] from = new byte[1 << 12];
    byte[] to = new byte[1 << 12];
    MessageDigest digest = MessageDigest.getInstance("SHA-512");
    while (goesOn()) {
      for (int i = 0; i < 500; i++) {
        System.arraycopy(from, 1, to, 0, from.length - 1);
        digest.update(to, 0, 512);
      }
    }
  }

  static void jni() {
    byte[] text = new byte[1 << 17];
    Random random = new Random(1);
    for (int i = 0; i < text.length; i++) {
      text[i] = (byte) random.nextInt(8);
    }
    while (goesOn()) {
      Deflater deflater = new Deflater();
      deflater.setInput(text);
      deflater.finish();
      sink += deflater.deflate(new byte[text.length]);
      deflater.end();
    }
  }

  static class Shape {
    int sides() {
      return 0;
    }
  }

  static class Square extends Shape {
    int sides() {
      return 4;
    }
  }

  /** Compiled while Shape has no subclass, so loading one discards the code under its frame. */
  static int assuming(Shape shape, boolean last) throws Exception {
    return outOfLine(last) + shape.sides(); // line: assuming
  }

  static int outOfLine(boolean last) throws Exception {
    if (last) {
      Class.forName("Known$Square");
      split();
    }
    return 1;
  }

  static void deoptimized() throws Exception {
    Shape shape = new Shape();
    for (int left = 50_000; left >= 0; left--) {
      sink += assuming(shape, left == 0);
    }
  }

  /** The two differ only in name, so each takes the very addresses that the other had. */
  public static class Tick implements Runnable {
    public void run() {
      Known.briefly();
    }
  }

  public static class Tock implements Runnable {
    public void run() {
      Known.briefly();
    }
  }

  public static void briefly() {
    for (long end = System.nanoTime() + 1_200_000_000; System.nanoTime() < end; ) {
      light();
    }
  }

  static class Disposable extends ClassLoader {
    Runnable make(String name) throws Exception {
      try (InputStream file = Known.class.getResourceAsStream(name + ".class")) {
        byte[] bytes = file.readAllBytes();
        return (Runnable) defineClass(name, bytes, 0, bytes.length).getConstructor().newInstance();
      }
    }
  }

  static void callsTick() throws Exception {
    new Disposable().make("Known$Tick").run();
  }

  static void callsTock() throws Exception {
    new Disposable().make("Known$Tock").run();
  }

  static void unloading() throws Exception {
    while (goesOn()) {
      callsTick();
      System.gc();
      callsTock();
      System.gc();
    }
  }

  static void javac() {
    String[] words = {"-d", System.getProperty("out"), System.getProperty("source")};
    while (goesOn()) {
      if (ToolProvider.getSystemJavaCompiler().run(null, null, null, words) != 0) {
        System.exit(1);
      }
    }
  }

  /** Ordinary library code, which prints a byte for each few milliseconds of work. */
  static void text() {
    while (goesOn()) {
      for (int i = 0; i < 2000; i++) {
        sink += String.format("%s-%d", "item", i).replaceAll("[a-e]+", "x").length();
      }
      System.out.print('.');
      System.out.flush();
    }
  }

  static void waiting() throws Exception {
    System.out.println("waiting");
    System.in.read();
  }

  public static void main(String[] arguments) throws Exception {
    for (int i = 1; i < arguments.length; i++) {
      endNs = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
      endNs += (long) (Double.parseDouble(arguments[0]) * 1e9);
      Known.class.getDeclaredMethod(arguments[i]).invoke(null);
    }
    Thread.sleep(1500);
  }
}
