<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>io.icepress</groupId>
  <artifactId>icepress</artifactId>
  <version>0.1.0</version>
  <name>icepress</name>
  <description>Apache Iceberg table maintenance on a native engine</description>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <spark.version>4.1.4</spark.version>
    <icepress.system>linux</icepress.system>
    <icepress.library>libicepress_java.so</icepress.library>
    <!-- As Native.load spells it. Set it with icepress.native for a library of another architecture. -->
    <icepress.platform>${icepress.system}-${os.arch}</icepress.platform>
    <!-- The tests turn it off, because a debug library takes seconds to deflate. -->
    <icepress.compress>true</icepress.compress>
  </properties>

  <!-- Only to compile against: an engine brings its own, and the jar holds none of them. -->
  <dependencies>
    <dependency>
      <groupId>org.apache.iceberg</groupId>
      <artifactId>iceberg-spark-runtime-4.1_2.13</artifactId>
      <version>1.12.0</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-core_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-common-utils_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-common-utils-java_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql-api_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-catalyst_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.scala-lang</groupId>
      <artifactId>scala-library</artifactId>
      <version>2.13.17</version>
      <scope>provided</scope>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-api</artifactId>
      <version>1.7.36</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>software.amazon.awssdk</groupId>
      <artifactId>auth</artifactId>
      <version>2.24.5</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-antrun-plugin</artifactId>
        <version>3.1.0</version>
        <executions>
          <execution>
            <id>native-library</id>
            <phase>prepare-package</phase>
            <goals><goal>run</goal></goals>
            <configuration>
              <!-- An Ant property keeps its first value, so these are defaults. -->
              <target xmlns:unless="ant:unless">
                <property environment="env"/>
                <property name="env.CARGO_TARGET_DIR" location="../../target"/>
                <exec unless:set="icepress.native" executable="cargo" failonerror="true">
                  <arg line="build --release --locked --package icepress-java --target-dir"/>
                  <arg file="${env.CARGO_TARGET_DIR}"/>
                </exec>
                <property name="icepress.native" location="${env.CARGO_TARGET_DIR}/release/${icepress.library}"/>
                <copy file="${icepress.native}" overwrite="true"
                      tofile="${project.build.outputDirectory}/io/icepress/native/${icepress.platform}/${icepress.library}"/>
              </target>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration><proc>none</proc></configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
        <configuration>
          <archive>
            <compress>${icepress.compress}</compress>
            <manifestEntries><Automatic-Module-Name>io.icepress</Automatic-Module-Name></manifestEntries>
          </archive>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>mac</id>
      <activation><os><family>mac</family></os></activation>
      <properties>
        <icepress.system>mac</icepress.system>
        <icepress.library>libicepress_java.dylib</icepress.library>
      </properties>
    </profile>
  </profiles>
</project>
