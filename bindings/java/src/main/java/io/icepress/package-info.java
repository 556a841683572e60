/**
 * Apache Iceberg table maintenance on a native engine. Start from {@link io.icepress.Icepress}, which needs no
 * other library, or from {@link io.icepress.SparkCompaction}. {@link io.icepress.NoticeReporter} is for writers.
 */
package io.icepress;
