<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>doorbuster</groupId>
  <artifactId>local-server</artifactId>
  <version>1</version>
  <dependencies>{dependencies}</dependencies>
</project>
